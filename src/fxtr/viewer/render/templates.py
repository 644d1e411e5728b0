"""The Jinja environment. Every value is escaped unless our own code made it markup."""

from pathlib import Path
from typing import Any

import jinja2

from fxtr.core.wording import counted, duration
from fxtr.entity_defns.display import cell_text
from fxtr.project.summaries import cost_text, total_text, total_usage, usage_text
from fxtr.viewer import urls
from fxtr.viewer.render import figures, graph, paths, text


@jinja2.pass_context
def _error_text(context: jinja2.runtime.Context, error: str) -> str:
    """A report goes to other people, so its errors name no folder of this machine."""
    return error if context["linked"] else paths.relative(error, context["report_of"])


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
    "error_text": _error_text,
    "label": graph.label,
    "markdown": text.markdown,
    "number": figures.number,
    "short": cell_text,
    "signed": figures.signed,
    "timestamp": figures.timestamp,
    "visible": text.visible,
    "within_project": paths.within_project,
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


def render(template: str, /, *, report_of: Path | None = None, **context: Any) -> str:
    """`report_of` is the project's folder if this is for a report, which is not `linked`."""
    page = TEMPLATES.get_template(template)
    return page.render(report_of=report_of, linked=report_of is None, **context)
