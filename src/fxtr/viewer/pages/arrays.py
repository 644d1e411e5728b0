"""One node's array, and one entity."""

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import decode_data
from fxtr.experiment.addresses import Key
from fxtr.viewer.data.entities import short_tag
from fxtr.viewer.data.sheet import Sheet
from fxtr.viewer.errors import NotFound
from fxtr.viewer.pages.explorer import Explorer
from fxtr.viewer.pages.visit import Download, Page, Visit, job_page
from fxtr.viewer.urls import Url, item_url


def array(visit: Visit) -> Page | Download:
    job, node = visit.job, visit.node()

    def link(key: Key) -> Url:
        return item_url(job.job_id, node, key).but(visit.url.selecting)

    sheet = job.sheet(node)
    explorer = None if sheet is None else Explorer(sheet, visit.url, link)
    if explorer and (download := explorer.download(f"{job.short_id}-{node.name}")):
        return download
    value = visit.values.array(sheet.array) if sheet is not None and not sheet.dims else None
    return job_page("array.html", job, node=node, explorer=explorer, value=value)


def entity(visit: Visit) -> Page | Download:
    objects = visit.store.objects
    try:
        id = EntityID.parse(visit.id)
        data = decode_data(objects.get(id.raw))
    except (ValueError, LookupError) as error:
        raise NotFound(str(error)) from None
    if isinstance(data, Array) and data.type.dims:
        kept = visit.cache.get(id, lambda: data.with_entities(objects))
        explorer = Explorer(Sheet.of(kept, visit.cache, id), visit.url)
        page = Page("entity.html", id=id, name="Array", tag=data.type, explorer=explorer, body=None)
        return explorer.download(str(id)[-8:]) or page
    tag = Array.fxtr_type if isinstance(data, Array) else data["$type"]
    body = visit.values.entity(id, titled=False)
    return Page("entity.html", id=id, name=short_tag(tag), tag=tag, explorer=None, body=body)
