"""The pages that are about many samples: the leaderboard, the audit, and each model's."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from worldatlas_eval.core.durations import USUAL_DURATION
from worldatlas_eval.core.errors import ReasonCode
from worldatlas_eval.core.reasons import HARMLESS, REASONS
from worldatlas_eval.core.registry import title_of, uses_poses
from worldatlas_eval.core.suite import Curve
from worldatlas_eval.pages.render import render
from worldatlas_eval.pages.rollouts import ShownRollout, model_folder
from worldatlas_eval.panels.svg import Plot
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.results.audit import Audit
from worldatlas_eval.results.board import Leaderboard
from worldatlas_eval.results.curves import Pooled, pooled
from worldatlas_eval.results.ranking import tables_by_duration
from worldatlas_eval.results.store import StoredModel


@dataclass(frozen=True)
class Gap:
    """What one cause cost one model."""

    model: str
    samples: int
    metrics: list[str]  # empty if it cost them all


def overview_pages(
    whole: Leaderboard, models: Sequence[StoredModel], by_model: Mapping[str, list[ShownRollout]], audit: Audit
) -> Iterator[tuple[str, bytes]]:
    suite, by_duration, rankings = models[0].suite, tables_by_duration(models), whole.every_ranking
    standings = defaultdict(list)
    for ranking in rankings:
        for row in ranking.all_rows:
            standings[row.model].append((row, ranking))
    order = list(standings)
    charts = {}
    for (duration, tables), curve in itertools.product(by_duration.items(), suite.curves):
        if found := pooled(curve, {name: tables[name] for name in order if name in tables}):
            title = f"{title_of(curve.metric)} over time" + f", {duration}" * (len(by_duration) > 1)
            charts[title, curve] = {name: (_chart(curve, name, found), found[name].videos) for name in found}

    moved = sum(rollout.video_moved for listed in by_model.values() for rollout in listed)
    context = {"whole": whole, "names": order, "moved": moved, "charts": charts, "gaps": _gaps(order, by_model)}
    yield "index.html", render("index.html", "index.html", suite, config=models[0].summary.config.name, **context)
    by_key = {(one.model, one.record.sample_id): one for listed in by_model.values() for one in listed}
    yield "audit.html", render("audit.html", "audit.html", suite, audit=audit, rollouts=by_key)
    left_out = {
        (one.model, sample): one.cause
        for board in whole.every_duration
        for one in board.left_out
        for sample in one.samples
    }
    for model in models:
        page, ((row, ranking), *others) = f"{model_folder(model.name)}/index.html", standings[model.name]
        table = by_duration[ranking.duration or USUAL_DURATION][model.name]
        context = {
            "row": row,
            "ranking": ranking,
            "other_durations": [(one, theirs) for one, theirs in others if theirs.duration != ranking.duration],
            "rollouts": by_model[model.name],
            "charts": charts,
            "left_out": left_out,
        }
        yield page, render("model.html", page, suite, in_mean=_in_mean(table, row.metrics), **context)


def _in_mean(table: ScoreTable, metrics: Iterable[str]) -> dict[str, int]:
    """How many samples each mean that is shown is over."""
    return {
        name: sum(
            score is not None and bool(gate or not uses_poses(name))
            for gate, score in zip(table.gates, table.scores(name), strict=True)
        )
        for name in metrics
    }


def _chart(curve: Curve, name: str, models: Mapping[str, Pooled]) -> Markup:
    """One model's curve, over the others in grey."""
    bands = np.hstack([one.band for one in models.values()])
    longest = max(float(one.seconds.max()) for one in models.values())
    ranges = (0, max(1.03 * longest, 1)), (min(float(bands.min()), 0), max(float(bands.max()), 1))
    plot = Plot(f"{curve.y_label} of {name} against {curve.x_label}", *ranges, width=320, height=200)
    plot.axes(curve.x_label, curve.y_label)
    for other in models.values():
        plot.line(zip(other.seconds, other.mean, strict=True), "other")
    own = models[name]
    plot.line(
        [*zip(own.seconds, own.band[0], strict=True), *zip(own.seconds[::-1], own.band[1, ::-1], strict=True)], "band"
    )
    plot.line(points := list(zip(own.seconds, own.mean, strict=True)), "out")
    plot.dots(points, "points")
    return plot.svg()


def _gaps(order: Sequence[str], by_model: Mapping[str, list[ShownRollout]]) -> dict[ReasonCode, list[Gap]]:
    found = defaultdict(list)
    for name in order:
        samples, metrics = Counter[ReasonCode](), defaultdict[ReasonCode, dict[str, None]](dict)
        for rollout in by_model[name]:
            codes = {metric: one.reason.code for metric, one in rollout.record.metrics.items() if one.reason}
            samples.update(set(codes.values()) - HARMLESS)
            for metric, code in codes.items():
                metrics[code][metric] = None
        for code, count in samples.items():
            everything = len(metrics[code]) == len(by_model[name][0].record.metrics)
            found[code].append(Gap(name, count, [] if everything else list(metrics[code])))
    return {code: found[code] for code in REASONS if code in found}
