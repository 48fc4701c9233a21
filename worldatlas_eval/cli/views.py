"""What each command shows when it is done."""

from __future__ import annotations

import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from worldatlas_eval.cli.screen import say, show_table, tell
from worldatlas_eval.core import userfiles
from worldatlas_eval.core.config import load_config
from worldatlas_eval.core.errors import ReasonCode, UsageError, unknown_name
from worldatlas_eval.core.numbers import number
from worldatlas_eval.core.outdir import AUDIT_FILE, DEFAULT_OUT
from worldatlas_eval.core.reasons import HARMLESS, REASONS, SELF_EVIDENT
from worldatlas_eval.core.registry import (
    all_networks,
    all_suites,
    dependencies,
    metrics_of,
    networks_of,
    suite_named,
    title_of,
)
from worldatlas_eval.core.words import count, some
from worldatlas_eval.results import tables
from worldatlas_eval.results.leaderboard import outline_after
from worldatlas_eval.results.store import pretty_json
from worldatlas_eval.results.tables import TextTable

if TYPE_CHECKING:
    from worldatlas_eval.checks.audit import Verification
    from worldatlas_eval.checks.inputs import Check
    from worldatlas_eval.core.problems import Problem
    from worldatlas_eval.kit.prepare import Kit
    from worldatlas_eval.pages.build import Report
    from worldatlas_eval.results.audit import Audit
    from worldatlas_eval.results.board import Leaderboard
    from worldatlas_eval.results.compare import ModelComparison
    from worldatlas_eval.results.export import Export
    from worldatlas_eval.run.score import ScoreRun

FAILURES_SHOWN = 10
MISSING_SHOWN = 30


def _show(listed: Iterable[TextTable]) -> None:
    for table in listed:
        if len(table.columns) > 1:
            show_table(table.title, table.columns, table.rows, table.note)


def _show_problems(
    problems: Sequence[Problem],
    notices: Sequence[str],
    write: Callable[[str, str], None],
    absent_shown: int = 0,
    alerts: Sequence[str] = (),
) -> None:
    """Each cause once, with what to do. Broken input and failures also get their first few messages."""
    by_code: dict[ReasonCode, list[Problem]] = defaultdict(list)
    for problem in sorted(problems, key=lambda problem: problem.is_failure):
        if problem.code not in HARMLESS:
            by_code[problem.code].append(problem)
    for code, listed in by_code.items():
        failure, words = listed[0].is_failure, REASONS[code]
        videos = count(len({(problem.model, problem.sample_id) for problem in listed}), "sample")
        titles = list(dict.fromkeys(title_of(name) for problem in listed for name in problem.metrics))
        write(f"\n{videos}: {words.meaning} ({code})", "red" if failure else "yellow")
        write(f"  Not measured: {some(titles, 5)}", "dim")
        messages = list(dict.fromkeys(problem.message for problem in listed))
        shown = FAILURES_SHOWN if failure else absent_shown or int(code not in SELF_EVIDENT)
        for message in messages[:shown]:
            write(f"  {message}", "")
        if len(messages) > shown > 0:
            write(f"  ... and {len(messages) - shown} more.", "dim")
        if not failure:
            write(f"  {words.remedy}", "")
    for notice in notices:
        write(f"\n{notice}", "yellow")
    for alert in alerts:
        write(f"\n{alert}", "red")


def show_metrics() -> None:
    configs = [load_config(name).settings for name in userfiles.shipped("config")]
    for suite in all_suites():
        say(f"Suite {suite}")
        for metric in metrics_of(suite).values():
            backends = " or ".join(dict.fromkeys(metric.backend_under(settings) for settings in configs))
            networks = [all_networks()[name].title for name in networks_of(metric, load_config().settings)]
            say(f"{metric.name}  {'experimental' if metric.experimental else 'official'}", "bold")
            needs = ", ".join([*dependencies(metric).words, *networks])
            say(f"  {metric.description}\n  Backend: {backends}. Needs: {needs}.")


def _show_scores(run: ScoreRun, details: bool) -> list[str]:
    """Returns the run's notices, with those of the ranking."""
    if details and (summaries := run.summaries):
        suite = suite_named(next(iter(summaries.values())).suite)
        _show(tables.means(suite, {name: one.metrics for name, one in summaries.items()}))
        estimated = {name: one.provisional for name, one in summaries.items() if one.provisional}
        _show(tables.means(suite, estimated, "provisional "))
    if not run.scored:
        return run.notices
    whole, notes = outline_after(run.out, run.scored)
    _show(tables.short_tables(whole))
    sys.stdout.flush()
    return list(dict.fromkeys([*run.notices, *notes]))


def _command(name: str, out: Path) -> str:
    near = out.relative_to(Path.cwd()) if out.is_relative_to(Path.cwd()) else out
    path = f"./{near}" if str(near).startswith("-") else str(near)
    return f"wa-eval {name}" if near == DEFAULT_OUT else f"wa-eval {name} {shlex.quote(path)}"


def show_run(run: ScoreRun, details: bool) -> None:
    notices = _show_scores(run, details)
    _show_problems(run.problems, notices, tell, alerts=run.alerts)
    say(f"\nScored {count(run.computed, 'rollout')}, and reused {run.reused} from the cache.")
    if run.summaries:
        say(f"Next, to see when and where each model forgot: {_command('report', run.out)}")
    else:
        say("When every shard is done, run the same command without --shard to write the scores.")


def comparison_printer(form: str) -> Callable[[ModelComparison], object]:
    from worldatlas_eval.results import compare_formats as formats

    def as_tables(found: ModelComparison) -> None:
        _show(formats.text_tables(found))
        say("\n" + "\n".join(formats.notes(found)))

    if form not in ("table", *formats.WRITERS):
        raise UsageError(unknown_name("format", form, ("table", *formats.WRITERS)))
    return (
        as_tables if form == "table" else lambda found: sys.stdout.buffer.write(formats.WRITERS[form](found).encode())
    )


def show_export(export: Export) -> None:
    _show_problems([], export.notices, tell)
    for path in export.files:
        say(f"Wrote {path}")


def show_kit(kit: Kit) -> None:
    _show_problems([], kit.notices, tell)
    say(f"Wrote a kit of {count(len(kit.samples), 'sample')} to {kit.manifest.parent}. See its README.md.")
    say(f"Save each video as results/<model>/<video>, such as results/my-model/{kit.samples[0].stem}.mp4. Then:")
    say(f"  wa-eval score results --manifest {shlex.quote(str(kit.manifest))}")


def show_check(check: Check) -> None:
    rows = []
    for model in check.models:
        samples = model.samples
        broken = sum(any(problem.is_failure for problem in sample.problems) for sample in samples)
        absent = sum(any(problem.code == "missing_video" for problem in sample.problems) for sample in samples)
        counts = (len(samples), sum(bool(sample.ready) for sample in samples), absent, broken)
        rows.append([model.model, *map(str, counts), str(len(model.unmatched_videos))])
    show_table("Samples", ["Model", "Expected", "Can be scored", "No video", "Broken", "Unmatched videos"], rows)

    # Samples that can get the same metrics share a line, which keeps 480 of them readable.
    groups: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for model in check.models:
        for sample in model.samples:
            groups[model.model, tuple(sample.ready)].append(sample.sample_id)
    rows = [
        [model, ids[0] + (f" and {len(ids) - 1} more" if len(ids) > 1 else ""), _ready(ready, check.metrics)]
        for (model, ready), ids in groups.items()
    ]
    show_table("What can be scored", ["Model", "Sample", "Metric"], rows)
    for model in check.models:
        if missing := [one.sample_id for one in model.samples if any(p.code == "missing_video" for p in one.problems)]:
            say(f"\n{model.model} has no video for:", "yellow")
            say("\n".join(f"  {name}" for name in missing[:MISSING_SHOWN]))
            if len(missing) > MISSING_SHOWN:
                say(f"  ... and {len(missing) - MISSING_SHOWN} more. --json lists them all.", "dim")
    _show_problems(
        [one for one in check.problems if one.code != "missing_video"],
        check.notices,
        say,
        absent_shown=3,
        alerts=check.alerts,
    )
    say(f"\n{_conclusion(check)}")


def _conclusion(check: Check) -> str:
    idle = [model.model for model in check.models if not any(sample.ready for sample in model.samples)]
    whose = "" if len(idle) == len(check.models) else f" of {some(idle)}"
    sentences = [f"No sample{whose} can be scored."] if idle else []
    if lacking := sum(problem.code == "missing_video" for problem in check.problems):
        sentences.append(f"{count(lacking, 'video')} {'is' if lacking == 1 else 'are'} missing.")
    if not check.ok:
        sentences.append("Some input is broken. --json lists every sample.")
    elif not idle:
        sentences.append("Nothing is broken.")
    return " ".join(sentences)


def _ready(ready: Sequence[str], asked: Sequence[str]) -> str:
    if len(ready) > len(asked) / 2:
        lacking = ", ".join(title_of(name) for name in asked if name not in ready)
        return f"all but {lacking}" if lacking else f"all {len(asked)}"
    return ", ".join(map(title_of, ready)) or "none"


def print_json(value: object) -> None:
    sys.stdout.buffer.write(pretty_json(value))


def show_leaderboard(board: Leaderboard, out: Path) -> None:
    _show(tables.main_tables(board))
    _show_problems([], [note for one in board.every_duration for note in one.notes], say)
    if all(one.changes == [] for one in board.every_duration):
        say("\nNothing moved since the last refresh.")
    say(f"\nWrote {out / 'leaderboard'}.json, .csv and .md.")


def show_audit(audit: Audit, out: Path) -> None:
    rows = [
        [title_of(metric), str(len(cases)), case.sample_id, case.higher.model, case.lower.model, number(case.gap)]
        for metric, cases in audit.cases.items()
        for case in cases[:1]
    ]
    if rows:
        show_table("The widest gap for each metric", ["Metric", "Cases", "Sample", "Higher", "Lower", "Gap"], rows)
    else:
        say("There are no cases: no two models differ on a sample that both were scored on.")
    say(f"\nWrote {out / AUDIT_FILE}.")


def show_verification(verification: Verification) -> None:
    for drift in verification.drifts:
        say(f"{drift.model}, {drift.sample_id}, {drift.metric}: {drift.message}", "red")
    say(f"{len(verification.drifts)} of {count(verification.checked, 'score')} drifted.")
    if verification.drifts:
        say("If the files were meant to change or move, run `score` and then `audit` again.")


def show_report(report: Report) -> None:
    for notice in report.notices:
        tell(notice, "yellow")
    for path in (*report.ply_files, *report.videos):
        say(f"Wrote {path}")
    say(f"Open the report: {report.index}")


def show_demo(behaviours: Sequence[str], run: ScoreRun, report: Report, details: bool) -> None:
    from worldatlas_eval.synthetic import BEHAVIOURS

    say("\nEach imaginary model was told to look or walk away from a rendered room, and come back.")
    say("\n".join(f"  {name} {BEHAVIOURS[name]}." for name in behaviours))
    notices = _show_scores(run, details)
    _show_problems([problem for problem in run.problems if problem.is_failure], notices, tell, alerts=run.alerts)
    say(f"\nThe start images, the kit, the videos and their scores are in {run.out.parent}")
    show_report(report)
