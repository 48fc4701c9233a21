"""A comparison as text: for the terminal, a paper, a README, a spreadsheet or a program."""

from collections.abc import Callable, Iterator, Sequence

from worldatlas_eval.core.numbers import BLANK, number
from worldatlas_eval.core.words import count
from worldatlas_eval.results.compare import Difference, MetricComparison, ModelComparison, SampleDifference
from worldatlas_eval.results.escaping import csv_of, latex_text, markdown_table, markdown_text
from worldatlas_eval.results.store import pretty_json
from worldatlas_eval.results.tables import TextTable


def _signed(value: float | None) -> str:
    return BLANK if value is None else f"{value:+.3f}"


def _interval(one: Difference) -> str:
    return f"[{_signed(one.interval[0])}, {_signed(one.interval[1])}]" if one.interval else BLANK


def _p(one: Difference) -> str:
    p_value = one.corrected_p_value
    return BLANK if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _title(metric: MetricComparison) -> str:
    return metric.title + ("" if metric.higher_is_better else " (lower is better)")


def notes(found: ModelComparison) -> list[str]:
    listed = [one for metric in found.metrics for one in metric.differences]
    words = [
        f"Differences are {found.model} minus the baseline, paired by sample, with 95% intervals. The p-values are "
        f"corrected for {count(found.tests, 'comparison')}."
    ]
    if short := [one.clusters for one in listed if one.verdict == "too few"]:
        unit = "scene" if any(one.clusters < one.samples for one in listed) else "sample"
        fewer = " Fewer metrics or baselines need fewer." if found.tests > 1 else ""
        words.append(
            f"Too few to tell with {count(max(short), unit)}: at least {found.clusters_needed} are needed.{fewer}"
        )
    if found.provisional:
        words.append("Some videos came with no camera poses, so these scores are provisional.")
    return words


def text_tables(found: ModelComparison) -> Iterator[TextTable]:
    def largest(listed: Sequence[SampleDifference]) -> str:
        return f"{listed[0].sample_id} ({_signed(listed[0].difference)})" if listed else BLANK

    means = [[_title(metric), *map(number, metric.means.values()), str(metric.samples)] for metric in found.metrics]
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
                "model_mean": metric.means[found.model],
                "baseline_mean": metric.means[one.baseline],
                "difference": one.difference,
                "interval_low": one.interval and one.interval[0],
                "interval_high": one.interval and one.interval[1],
                **{
                    key: getattr(one, key) for key in ("p_value", "corrected_p_value", "verdict", "samples", "clusters")
                },
                "clusters_needed": found.clusters_needed,
                **extreme("largest_gain", one.largest_gains),
                **extreme("largest_loss", one.largest_losses),
            }
            for metric in found.metrics
            for one in metric.differences
        ]
    )


def as_latex(found: ModelComparison) -> str:
    """A column for each model. Under a baseline's mean are the difference with its p-value, and the interval."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    def mean(metric: MetricComparison, model: str) -> str:
        text = "--" if metric.means[model] is None else number(metric.means[model])
        return rf"\textbf{{{text}}}" if model in metric.best else text

    def small(maths: str) -> str:
        return "" if maths.startswith(BLANK) and len(maths) == 1 else rf"{{\scriptsize ${maths}$}}"

    def tested(one: Difference) -> str:
        p_value = _p(one)
        return _signed(one.difference) + ("" if p_value == BLANK else rf",\ p{'' if '<' in p_value else '='}{p_value}")

    models = [found.model, *found.baselines]
    lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}[t]", r"\centering"]
    lines += [rf"\caption{{{latex_text(' '.join(notes(found)))} The best is in bold.}}"]
    lines += [rf"\begin{{tabular}}{{l{'c' * len(models)}}}", r"\toprule", line(["Metric", *map(latex_text, models)])]
    for place, metric in enumerate(found.metrics):
        arrow = r"$\uparrow$" if metric.higher_is_better else r"$\downarrow$"
        lines += [r"\addlinespace" if place else r"\midrule"]
        lines += [line([f"{latex_text(metric.title)} {arrow}", *(mean(metric, model) for model in models)])]
        for cells in ([small(show(one)) for one in metric.differences] for show in (tested, _interval)):
            lines += [line(["", "", *cells])] if any(cells) else []
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"]) + "\n"


WRITERS: dict[str, Callable[[ModelComparison], str]] = {
    "latex": as_latex,
    "markdown": as_markdown,
    "csv": as_csv,
    "json": lambda found: pretty_json(found).decode(),
}
