"""The Jinja environment. Every value is escaped unless our own code made it markup."""

from typing import Any

import jinja2

from fxtr.entity_defns.display import cell_text
from fxtr.project.summaries import cost_text, total_text, total_usage, usage_text
from fxtr.runner.reasons import counted, duration
from fxtr.viewer import urls
from fxtr.viewer.render import figures, graph, text

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fxtr.viewer"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "age": figures.age,
    "code": text.code,
    "commas": "{:,}".format,
    "cost": cost_text,
    "counted": counted,
    "duration": duration,
    "label": graph.label,
    "markdown": text.markdown,
    "number": figures.number,
    "short": cell_text,
    "signed": figures.signed,
    "timestamp": figures.timestamp,
    "visible": text.visible,
}
TEMPLATES.globals |= {
    "array_url": urls.array_url,
    "call_url": urls.call_url,
    "entity_url": urls.entity_url,
    "job_url": urls.job_url,
    "key_text": urls.key_text,
    "shares": graph.shares,
    "total_text": total_text,
    "total_usage": total_usage,
    "usage_text": usage_text,
    "zip": zip,
}


def render(template: str, /, *, linked: bool = True, **context: Any) -> str:
    """`linked` is false for a report, which has no server to link to."""
    return TEMPLATES.get_template(template).render(linked=linked, **context)
