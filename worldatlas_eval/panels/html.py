"""Jinja as the whole report uses it: all text is escaped, and a missing value is an error."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from worldatlas_eval.core.numbers import number, percent, span
from worldatlas_eval.core.registry import all_metrics, title_of
from worldatlas_eval.core.words import count


@cache
def environment(folder: Path) -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    found.filters |= {"number": number, "percent": percent, "span": span, "title_of": title_of, "count_of": count}
    found.globals["METRICS"] = all_metrics()
    return found


def rendered(template: Path, **context: Any) -> Markup:
    return Markup(environment(template.parent).get_template(template.name).render(**context))
