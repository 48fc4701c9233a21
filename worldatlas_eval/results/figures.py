"""Figures for a paper: the ranking, the forgetting curves, and the score against training step."""

import io
import itertools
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
from worldatlas_eval.results.curves import pooled
from worldatlas_eval.results.leaderboard import current_leaderboard
from worldatlas_eval.results.ranking import Ranking, model_tables
from worldatlas_eval.results.store import StoredModel
from worldatlas_eval.results.superseded import replace_documents
from worldatlas_eval.results.tables import ranked_title, shown_interval

MAKER = "wa-eval"
COLUMN_INCHES = 3.4
# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LONGEST_LABEL = 32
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
    rankings = [ranking for board in whole.every_duration for ranking in board.rankings]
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
    half = LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def _styles() -> Iterator[dict[str, Any]]:
    return (
        {"color": colour, "linestyle": dashes}
        for dashes in itertools.cycle(("-", "--", ":", "-."))
        for colour in COLOURS
    )


def _axis_title(suite: Suite, ranking: Ranking) -> str:
    return ranked_title(suite, ranking.ranked_by) + ", provisional" * ranking.provisional


def _panels(count: int, legend_rows: int = 0) -> tuple[Figure, list[Axes]]:
    figure = Figure((COLUMN_INCHES * count, 2.3 + 0.17 * legend_rows))
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _legend(figure: Figure, lines: Mapping[str, Any]) -> None:
    figure.legend(lines.values(), map(_label, lines), loc="outside lower center", ncols=2 * len(figure.axes))


def _ranking(suite: Suite, rankings: Sequence[Ranking]) -> Figure | None:
    if not rankings:
        return None
    heights = [len(ranking.rows) + 1 for ranking in rankings]
    figure = Figure((COLUMN_INCHES, 0.19 * sum(heights) + 0.55 * len(rankings)))
    for axes, ranking in zip(
        figure.subplots(len(rankings), squeeze=False, height_ratios=heights)[:, 0], rankings, strict=True
    ):
        for place, row in enumerate(ranking.rows):
            if interval := shown_interval(row):
                axes.plot(interval, (place, place), color=COLOURS[0], linewidth=1.4)
            if row.score is not None:
                axes.plot(
                    row.score,
                    place,
                    "o",
                    color=COLOURS[0],
                    markersize=3.5,
                    mfc=None if row.complete else "white",
                    clip_on=False,
                )
        if ranking.ceiling and ranking.ceiling.score is not None:
            axes.axvline(ranking.ceiling.score, color="0.4", linestyle="--", linewidth=0.8)
            axes.annotate(
                "reference",
                (ranking.ceiling.score, 1),
                xycoords=("data", "axes fraction"),
                ha="right",
                va="bottom",
                color="0.4",
            )
        names = [_label(row.model) + ("" if row.complete else f" ({row.measured}/{row.total})") for row in ranking.rows]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        several = len({one.duration for one in rankings}) > 1
        intervals = " (95% interval)" * any(map(shown_interval, ranking.rows))
        axes.set_xlabel(_axis_title(suite, ranking) + f", {ranking.duration}" * several + intervals)
    return figure


def _curves(suite: Suite, models: Sequence[StoredModel], order: Sequence[str]) -> Figure | None:
    tables = model_tables(models)
    if not (found := [(curve, lines) for curve in suite.curves if (lines := pooled(curve, tables))]):
        return None
    styles = dict(
        zip(
            (name for name in dict.fromkeys(order) if any(name in lines for _, lines in found)), _styles(), strict=False
        )
    )
    figure, panels = _panels(len(found), -(-len(styles) // (2 * len(found))))
    drawn = {}
    for axes, (curve, lines) in zip(panels, found, strict=True):
        for name, line in ((name, lines[name]) for name in styles if name in lines):
            (drawn[name],) = axes.plot(line.seconds, line.mean, linewidth=1.2, **styles[name])
            if len(lines) <= len(COLOURS):
                axes.fill_between(line.seconds, *line.band, color=styles[name]["color"], alpha=0.12, linewidth=0)
        axes.set(xlabel=curve.x_label, ylabel=curve.y_label, xlim=(0, None))
    _legend(figure, drawn)
    return figure


def _steps(suite: Suite, rankings: Sequence[Ranking], steps: Mapping[str, int]) -> Figure | None:
    if not rankings:
        return None
    figure, panels = _panels(len(rankings), 1)
    drawn, styles = {}, defaultdict(_styles().__next__)  # type: ignore[var-annotated]
    for axes, ranking in zip(panels, rankings, strict=True):
        runs = defaultdict(list)
        for row in sorted((row for row in ranking.rows if row.model in steps), key=lambda row: steps[row.model]):
            runs[row.model.removesuffix(f"@{steps[row.model]}")].append(row)
        # Checkpoints that were scored as separate models, one step each, are still one run.
        if len(runs) > 1 and len(runs) == len({steps[row.model] for rows in runs.values() for row in rows}) == sum(
            map(len, runs.values())
        ):
            runs = defaultdict(list, {"checkpoints": [rows[0] for rows in runs.values()]})
        for name, rows in runs.items():
            at, scores = (
                [steps[row.model] for row in rows],
                [float("nan") if row.score is None else row.score for row in rows],
            )
            (drawn[name],) = axes.plot(at, scores, marker="o", markersize=3, linewidth=1.2, **styles[name])
            for step, interval in zip(at, map(shown_interval, rows), strict=True):
                if interval:
                    axes.plot((step, step), interval, color=styles[name]["color"], linewidth=0.8)
        axes.set(xlabel="training step", ylabel=_axis_title(suite, ranking))
    _legend(figure, drawn)
    return figure
