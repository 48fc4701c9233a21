"""A comparison as text: for the terminal, a paper, a README, a spreadsheet or a program."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from worldatlas_eval.core.numbers import BLANK, number
from worldatlas_eval.core.words import count
from worldatlas_eval.results.columns import headings_of
from worldatlas_eval.results.compare import Difference, MetricComparison, ModelComparison, SampleDifference
from worldatlas_eval.results.escaping import csv_of, latex_text, markdown_table, markdown_text
from worldatlas_eval.results.store import pretty_json
from worldatlas_eval.results.tables import TextTable

BASELINES_ACROSS = 3


def _signed(value: float | None) -> str:
    return BLANK if value is None else f"{value:+.3f}"


def _interval(one: Difference) -> str:
    return f"[{_signed(one.interval[0])}, {_signed(one.interval[1])}]" if one.interval else BLANK


def _p(one: Difference) -> str:
    p_value = one.corrected_p_value
    return BLANK if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _title(metric: MetricComparison) -> str:
    return metric.title + ("" if metric.higher_is_better else " (lower is better)")


def _unevenness(metric: MetricComparison) -> str | None:
    most = max(metric.measured.values())
    if not (fewer := [f"{name} on {samples}" for name, samples in metric.measured.items() if samples < most]):
        return None
    return (
        f"Not every model was measured on all {most} samples ({metric.title}: {', '.join(fewer)}). Means are over "
        "those that all the models have, and each difference is over those that its two have."
    )


def notes(found: ModelComparison, advice: bool = True) -> list[str]:
    metrics = [metric for part in found.every_duration for metric in part.metrics]
    listed = [one for metric in metrics for one in metric.differences]
    words = [
        f"Differences are {found.model} minus the baseline, paired by sample, with 95% intervals. The p-values are "
        f"corrected for {count(found.tests, 'comparison')}."
    ] * bool(found.tests)
    words += [*filter(None, map(_unevenness, metrics))][:1]
    if short := [one.clusters for one in listed if one.verdict == "too few"]:
        unit = "scene" if any(one.clusters < one.samples for one in listed) else "sample"
        fewer = " With fewer --metrics or baselines, fewer would do." if advice and found.tests > 1 else ""
        words.append(
            f"Too few to tell with {count(max(short), unit)}: at least {found.clusters_needed} are needed.{fewer}"
        )
    if found.uncompared_durations:
        durations = " and ".join(found.uncompared_durations)
        words.append(f"The samples of {durations} are not compared, because not all of these models have scores there.")
    if any(part.provisional for part in found.every_duration):
        words.append("Some videos came with no camera poses, so these scores are provisional.")
    return words


def _columns(metric: MetricComparison) -> Iterator[tuple[str, dict[str, float | None]]]:
    """The heading and the models' means of each detail that is shown beside the metric."""
    for key, means in metric.columns.items():
        if any(value is not None for value in means.values()):
            yield f"{metric.title}: {headings_of(metric.metric)[key]}", means


def _names_durations(whole: ModelComparison) -> bool:
    return bool(whole.other_durations or whole.uncompared_durations)


def text_tables(whole: ModelComparison) -> Iterator[TextTable]:
    for found in whole.every_duration:
        for table in _text_tables(found):
            yield replace(table, title=f"{table.title}, {found.duration}") if _names_durations(whole) else table


def _text_tables(found: ModelComparison) -> Iterator[TextTable]:
    def largest(listed: Sequence[SampleDifference]) -> str:
        return f"{listed[0].sample_id} ({_signed(listed[0].difference)})" if listed else BLANK

    means = []
    for metric in found.metrics:
        means.append([_title(metric), *map(number, metric.means.values()), str(metric.samples)])
        means += [[heading, *map(number, values.values()), ""] for heading, values in _columns(metric)]
    yield TextTable("Means", ["Metric", found.model, *found.baselines, "Samples"], means)
    for place, baseline in enumerate(found.baselines):
        pairs = [(metric.title, metric.differences[place]) for metric in found.metrics]
        rows = [
            [title, _signed(one.difference), _interval(one), _p(one), str(one.samples), one.verdict]
            for title, one in pairs
        ]
        yield TextTable(
            f"{found.model} against {baseline}",
            ["Metric", "Difference", "95% interval", "p", "Samples", "Result"],
            rows,
        )
        rows = [[title, largest(one.largest_gains), largest(one.largest_losses)] for title, one in pairs]
        yield TextTable(
            f"Where {found.model} gains and loses most against {baseline}",
            ["Metric", "Largest gain", "Largest loss"],
            rows,
        )


def as_markdown(found: ModelComparison) -> str:
    parts = (
        "\n".join([f"### {markdown_text(table.title)}", "", *markdown_table(table.columns, table.rows)])
        for table in text_tables(found)
    )
    return "\n\n".join([*parts, *map(markdown_text, notes(found))]) + "\n"


def as_csv(found: ModelComparison) -> str:
    def extreme(name: str, listed: Sequence[SampleDifference]) -> dict[str, object]:
        return {
            f"{name}_sample": listed[0].sample_id if listed else None,
            name: listed[0].difference if listed else None,
        }

    return csv_of(
        [
            {
                "metric": metric.metric,
                "higher_is_better": metric.higher_is_better,
                "model": found.model,
                "baseline": one.baseline,
                "model_mean": one.model_mean,
                "baseline_mean": one.baseline_mean,
                "difference": one.difference,
                "interval_low": one.interval and one.interval[0],
                "interval_high": one.interval and one.interval[1],
                **{
                    key: getattr(one, key) for key in ("p_value", "corrected_p_value", "verdict", "samples", "clusters")
                },
                "clusters_needed": found.clusters_needed,
                **extreme("largest_gain", one.largest_gains),
                **extreme("largest_loss", one.largest_losses),
                "duration": part.duration,
                **{
                    f"{side}_{key}": means[name]
                    for key, means in metric.columns.items()
                    for side, name in (("model", found.model), ("baseline", one.baseline))
                },
            }
            for part in found.every_duration
            for metric in part.metrics
            for one in metric.differences
        ]
    )


def as_latex(found: ModelComparison) -> str:
    """A column for each model. Other durations, and baselines that would not fit across, go into further blocks."""
    lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}[t]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
    lines += [rf"\caption{{{latex_text(' '.join(notes(found, advice=False)))} The best is in bold.}}"]
    blocks = itertools.product(found.every_duration, range(0, len(found.baselines), BASELINES_ACROSS))
    for place, (part, start) in enumerate(blocks):
        corner = f"Metric, {part.duration}" if _names_durations(found) else "Metric"
        lines += [r"\par\medskip"] * bool(place) + _tabular(part, slice(start, start + BASELINES_ACROSS), corner)
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _tabular(found: ModelComparison, baselines: slice, corner: str) -> list[str]:
    """Under a baseline's mean are the difference, its interval, and its p-value with the number of samples."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    def mean(metric: MetricComparison, model: str) -> str:
        text = "--" if metric.means[model] is None else number(metric.means[model])
        return rf"\textbf{{{text}}}" if model in metric.best else text

    def tested(one: Difference) -> str:
        p_value = _p(one)
        return ("" if p_value == BLANK else rf"p{'' if '<' in p_value else '='}{p_value},\ ") + f"n={one.samples}"

    models = [found.model, *found.baselines[baselines]]
    lines = [rf"\begin{{tabular}}{{l{'c' * len(models)}}}", r"\toprule", line([*map(latex_text, (corner, *models))])]
    for place, metric in enumerate(found.metrics):
        arrow = r"$\uparrow$" if metric.higher_is_better else r"$\downarrow$"
        lines += [r"\addlinespace" if place else r"\midrule"]
        lines += [line([f"{latex_text(metric.title)} {arrow}", *(mean(metric, model) for model in models)])]
        for show in (lambda one: _signed(one.difference), _interval, tested):
            cells = [
                "" if maths == BLANK else rf"{{\scriptsize ${maths}$}}"
                for maths in map(show, metric.differences[baselines])
            ]
            lines += [line(["", "", *cells])] if any(cells) else []
        for heading, means in _columns(metric):
            cells = ["--" if means[model] is None else number(means[model]) for model in models]
            lines += [line([rf"{{\scriptsize {cell}}}" for cell in (latex_text(heading), *cells)])]
    return [*lines, r"\bottomrule", r"\end{tabular}"]


WRITERS: dict[str, Callable[[ModelComparison], str]] = {
    "latex": as_latex,
    "markdown": as_markdown,
    "csv": as_csv,
    "json": lambda found: pretty_json(found).decode(),
}
