"""Jinja as the whole report uses it: all text is escaped, and a missing value is an error."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from worldatlas_eval.core.numbers import number, percent, span
from worldatlas_eval.core.registry import all_metrics, lower_is_better, shows_raw, title_of, uses_poses
from worldatlas_eval.core.sample_page import FILM, SHOTS_PER_SECOND
from worldatlas_eval.core.words import count

EXPERIMENTAL = "Not an official WorldAtlas score: the metric is our own, or it rests on estimated poses. It may change."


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
    found.tests |= {
        "shown_raw": shows_raw,
        "lower_is_better": lower_is_better,
        "experimental": lambda name: all_metrics()[name].experimental,
        "contains": lambda whole, part: part in whole,
        "gated": uses_poses,
    }
    found.globals |= {
        "METRICS": all_metrics(),
        "EXPERIMENTAL": EXPERIMENTAL,
        "FILM": FILM,
        "SHOTS_PER_SECOND": SHOTS_PER_SECOND,
    }
    return found


def rendered(template: Path, **context: Any) -> Markup:
    return Markup(environment(template.parent).get_template(template.name).render(**context))
