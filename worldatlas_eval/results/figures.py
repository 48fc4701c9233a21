"""Figures for a paper: the ranking, the forgetting curves, and the score against training step."""

import io
import itertools
import math
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from worldatlas_eval.core.outdir import OutDir
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.results.board import RankedModel, Ranking
from worldatlas_eval.results.curves import pooled
from worldatlas_eval.results.leaderboard import current_leaderboard
from worldatlas_eval.results.ranking import tables_by_duration
from worldatlas_eval.results.store import StoredModel
from worldatlas_eval.results.superseded import replace_documents
from worldatlas_eval.results.tables import ranked_title

MAKER = "wa-eval"
COLUMN_INCHES, PANEL_INCHES, LINE_INCHES = 3.4, 2.3, 0.18
# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LONGEST_LABEL = 40
_STYLE: Any = {
    "font.size": 8,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def write_figures(folder: OutDir, models: Sequence[StoredModel]) -> tuple[list[Path], list[str]]:
    """The files, and notices of the figures that there is nothing to draw for."""
    whole, suite, files = current_leaderboard(folder, models), models[0].suite, {}
    steps = {model.name: step for model in models if (step := model.records[0].step) is not None}
    rankings = whole.every_ranking
    notices = [] if steps else ["No figure of score against step: no sample has a `step`."]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        figures = {
            "ranking": _ranking(suite, [one for one in rankings if any(row.score is not None for row in one.rows)]),
            "forgetting": _curves(suite, models, [row.model for ranking in rankings for row in ranking.all_rows]),
            "steps": _steps(suite, [one for one in rankings if any(row.model in steps for row in one.rows)], steps),
        }
        for name, figure in figures.items():
            for suffix, metadata in (("pdf", {"Creator": MAKER, "CreationDate": None}), ("png", {"Software": MAKER})):
                if figure:
                    figure.savefig(content := io.BytesIO(), format=suffix, dpi=300, metadata=metadata)
                    files[folder.path / "figures" / f"{name}.{suffix}"] = content.getvalue()
    notices += [
        f"No {name} figure: nothing was measured that it would show."
        for name in ("ranking", "forgetting")
        if not figures[name]
    ]
    if any("missing from font" in str(one.message) for one in warned):
        notices.append("The figures' font lacks some letters of the models' names. Set font.family in a matplotlibrc.")
    replace_documents(
        folder, files, [path for path in files if path.is_file() and MAKER.encode() not in path.read_bytes()]
    )
    return list(files), notices


def _label(name: str) -> str:
    """Long names are folded and never cut, because they often differ only in the middle."""
    return "\n".join(textwrap.wrap(name, LONGEST_LABEL)) or name


def _shown(row: RankedModel, ranking: Ranking) -> tuple[float, tuple[float, ...] | None]:
    """Its score and interval, in the unit that people quote."""
    score = ranking.shown_score(row)
    return math.nan if score is None else score, ranking.shown_interval(row)


def _styles() -> Iterator[dict[str, Any]]:
    return (
        {"color": colour, "linestyle": dashes}
        for dashes in itertools.cycle(("-", "--", ":", "-."))
        for colour in COLOURS
    )


def _axis_title(suite: Suite, ranking: Ranking, rankings: Sequence[Ranking]) -> str:
    duration = f", {ranking.duration}" if len({one.duration for one in rankings}) > 1 else ""
    return ranked_title(suite, ranking.ranked_by) + ", provisional" * ranking.provisional + duration


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((COLUMN_INCHES * count, PANEL_INCHES))
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _legend(figure: Figure, lines: Mapping[str, Any]) -> None:
    """Below the panels. The figure grows to hold it."""
    columns = len(figure.axes) * (2 if max(map(len, lines)) <= LONGEST_LABEL / 2 else 1)
    labels = list(map(_label, lines))
    figure.set_figheight(PANEL_INCHES + LINE_INCHES * math.ceil(sum(1 + one.count("\n") for one in labels) / columns))
    figure.legend(lines.values(), labels, loc="outside lower center", ncols=columns)


def _ranking(suite: Suite, rankings: Sequence[Ranking]) -> Figure | None:
    if not rankings:
        return None
    names = [
        [_label(row.model + f" ({row.measured}/{row.total})" * (not row.complete)) for row in one.rows]
        for one in rankings
    ]
    heights = [(len(listed) + 1) * (1 + max(name.count("\n") for name in listed)) for listed in names]
    widest = max(len(line) for listed in names for name in listed for line in name.splitlines())
    figure = Figure((max(COLUMN_INCHES, 2.3 + 0.07 * widest), LINE_INCHES * sum(heights) + 0.6 * len(rankings)))
    panels = figure.subplots(len(rankings), squeeze=False, height_ratios=heights)[:, 0]
    for axes, ranking, labels in zip(panels, rankings, names, strict=True):
        for place, row in enumerate(ranking.rows):
            score, interval = _shown(row, ranking)
            if interval:
                axes.plot(interval, (place, place), color=COLOURS[0], linewidth=1.4)
            axes.plot(score, place, "o", color=COLOURS[0], markersize=3.5, mfc=None if row.complete else "white")
        if ranking.ceiling and ranking.ceiling.score is not None:
            axes.axvline(ceiling := _shown(ranking.ceiling, ranking)[0], color="0.4", linestyle="--", linewidth=0.8)
            axes.annotate(
                "reference", (ceiling, 1), xycoords=("data", "axes fraction"), ha="right", va="bottom", color="0.4"
            )
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        intervals = "\nwith 95% intervals" * any(map(ranking.shown_interval, ranking.rows))
        axes.set_xlabel(_axis_title(suite, ranking, rankings) + intervals)
    return figure


def _curves(suite: Suite, models: Sequence[StoredModel], order: Sequence[str]) -> Figure | None:
    by_duration = tables_by_duration(models)
    found = [
        (duration, curve, lines)
        for duration, tables in by_duration.items()
        for curve in suite.curves
        if (lines := pooled(curve, tables))
    ]
    if not found:
        return None
    names = [name for name in dict.fromkeys(order) if any(name in lines for _, _, lines in found)]
    styles = dict(zip(names, _styles(), strict=False))
    figure, panels = _panels(len(found))
    drawn = {}
    for axes, (duration, curve, lines) in zip(panels, found, strict=True):
        for name, line in ((name, lines[name]) for name in styles if name in lines):
            (drawn[name],) = axes.plot(line.seconds, line.mean, linewidth=1.2, **styles[name])
            if len(lines) <= len(COLOURS):
                axes.fill_between(line.seconds, *line.band, color=styles[name]["color"], alpha=0.12, linewidth=0)
        axes.set(xlabel=curve.x_label, ylabel=curve.y_label, xlim=(0, None))
        axes.set_title(f"Samples of {duration}" if len(by_duration) > 1 else "")
    _legend(figure, drawn)
    return figure


def _steps(suite: Suite, rankings: Sequence[Ranking], steps: Mapping[str, int]) -> Figure | None:
    if not rankings:
        return None
    figure, panels = _panels(len(rankings))
    styles: dict[str, dict[str, Any]] = defaultdict(_styles().__next__)
    drawn = {}
    for axes, ranking in zip(panels, rankings, strict=True):
        runs = defaultdict(list)
        for row in sorted((row for row in ranking.rows if row.model in steps), key=lambda row: steps[row.model]):
            # A run's checkpoints are named alike but for their step.
            runs[re.sub(rf"[-_@]?(?<!\d)0*{steps[row.model]}(?!\d)", "", row.model) or "checkpoints"].append(row)
        for name, rows in runs.items():
            at, shown = [steps[row.model] for row in rows], [_shown(row, ranking) for row in rows]
            (drawn[name],) = axes.plot(
                at, [score for score, _ in shown], marker="o", markersize=3, linewidth=1.2, **styles[name]
            )
            for step, (_, interval) in zip(at, shown, strict=True):
                if interval:
                    axes.plot((step, step), interval, color=styles[name]["color"], linewidth=0.8)
        axes.set(xlabel="training step", ylabel=_axis_title(suite, ranking, rankings))
    _legend(figure, drawn)
    return figure
