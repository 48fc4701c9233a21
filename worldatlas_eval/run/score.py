"""`wa-eval score`."""

import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worldatlas_eval.core.config import Config, load_config, with_options
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import DEFAULT_OUT, SCORES_FILE, SUMMARY_FILE, OutDir, OutputError
from worldatlas_eval.core.problems import Problem, any_failure, problems_of
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.core.records import Reason, Record, Summary
from worldatlas_eval.core.registry import select_metrics, suite_named
from worldatlas_eval.core.sample import DEFAULT_SUITE, dialect_spelling
from worldatlas_eval.results.carry_over import Merged
from worldatlas_eval.results.store import StoredModel, read_scores, readable_summaries
from worldatlas_eval.results.superseded import require_replaceable
from worldatlas_eval.results.vanished import left_behind, mark_vanished
from worldatlas_eval.rollout.outcome import Outcome, Request, facts_of, unless_short
from worldatlas_eval.run.assembly import Assembly
from worldatlas_eval.run.cache import Cache
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.run.cluster import run_on_cluster
from worldatlas_eval.run.jobs import Job, JobResult, run_job, use_networks
from worldatlas_eval.run.plan import Inputs, Model, Paths, find_work
from worldatlas_eval.run.pool import Pool, PoolOptions
from worldatlas_eval.run.recap import Recaps
from worldatlas_eval.run.samples import SampleFiles
from worldatlas_eval.run.transposed import transposed_alerts
from worldatlas_eval.run.write_results import ResultWriter


@dataclass
class ScoreRun:
    out: Path
    summaries: dict[str, Summary] = field(default_factory=dict)  # by model; a shard writes none
    every_duration: list[Summary] = field(default_factory=list)  # a further one for a model with several
    computed: int = 0  # rollouts that needed work
    reused: int = 0
    problems: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    alerts: list[str] = field(default_factory=list)  # a submission was passed over, or files that had scores are gone
    scored: list[StoredModel] = field(default_factory=list, repr=False)  # with brief records, for the ranking

    @property
    def ok(self) -> bool:
        """False if some input was unreadable, a network or worker failed, or there is an alert."""
        return not (any_failure(self.problems) or self.alerts)

    def records(self, model: str | None = None) -> list[Record[dict[str, Any]]]:
        """The lines of one model's scores.jsonl, or of all."""
        return [record for name in ([model] if model else self.summaries) for record in read_scores(self.out / name)]


def score(
    results: Paths = ".",
    *,
    suite: str = DEFAULT_SUITE,
    manifest: str | Path | None = None,
    config: str | Path | Config = "default",
    metrics: str | Iterable[str] | None = None,
    out: str | Path = DEFAULT_OUT,
    model: str | None = None,
    limit: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    cache: bool = True,
    pattern: str | None = None,
    loop: str | None = None,
    dialect: str | None = None,
    laps: int | None = None,
    command_convention: str | None = None,
    reference: str | Path | None = None,
    context_frames: int | None = None,
    fps: float | None = None,
    fov: float | None = None,
    vipe_results: str | Path | None = None,
    estimate_poses: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
    dino_weights: str | Path | None = None,
    texture_weights: str | Path | None = None,
    stall_seconds: float = PoolOptions.stall_seconds,
    progress: Progress | None = None,
) -> ScoreRun:
    """Scores every rollout that has changed, and writes each model's scores.jsonl and summary.json.

    The arguments are the options of `wa-eval score`. Raises UsageError before any work if one is wrong.
    """
    options = PoolOptions(device, precision, workers, stall_seconds)
    if limit is not None and limit < 1:
        raise UsageError("--limit must be 1 or more.")
    share = _parse_shard(shard)
    resolved = with_options(
        load_config(config),
        estimate_poses=estimate_poses,
        dino_weights=dino_weights,
        texture_weights=texture_weights,
        fps=fps,
        fov=fov,
        context_frames=context_frames,
        dialect=dialect and dialect_spelling(dialect),
        laps=laps,
        command_convention=command_convention,
    )
    names = tuple(metric.name for metric in select_metrics(metrics, suite))
    stored = readable_summaries(OutDir(out).path)
    work = find_work(
        results,
        Inputs(
            suite=suite,
            manifest=manifest,
            model=model,
            vipe_results=vipe_results,
            pattern=pattern,
            loop=loop,
            reference=reference,
            fps=resolved.settings.fps,
        ),
        stored,
    )
    models, folder = work.models, _prepared(out)
    for name in dict.fromkeys([*(one.name for one in models), *stored]):
        for file in (SUMMARY_FILE, SCORES_FILE):
            require_replaceable(folder.path / name / file, suite)
    assembly = Assembly(suite_named(suite), resolved, CacheKeys(resolved, precision, folder, suite))
    recaps, troubles = Recaps(folder, assembly, names), _Troubles(names)
    unchanged = {}
    for one in models if cache and limit is None and not shard else ():
        if recap := recaps.current(one):
            unchanged[one.name] = recap, Merged(list(recap.brief_records()), runtimes=recap.runtimes)
            troubles.add_unchanged(one.name, unchanged[one.name][1].records, recap.openings)

    chosen = [(one.name, rollout) for one in models for rollout in _first(one, limit)][share]
    run, jobs = ScoreRun(folder.path, notices=work.notices, alerts=work.alerts), []
    for name, rollout in chosen:
        if rollout.files and name not in unchanged:
            request = Request(rollout.files, rollout.sample, resolved.settings, names)
            job, outcomes = _job(name, request, folder, assembly.keys, Cache(folder, name) if cache else None)
            troubles.add(name, rollout.sample.sample_id, outcomes)
            jobs += [job] if job else []
    with closing(_execute(jobs, options, scheduler, run.notices)) as finished:
        for job, result in reported(finished, len(jobs), progress):
            sample_id = job.request.sample.sample_id
            entry = Cache(folder, job.model).store(sample_id, result.identity, result.outcomes, job.keys)
            found = entry.current(result.identity, job.keys) | result.outcomes
            troubles.add(job.model, sample_id, unless_short(found, job.request))
            run.computed += bool(result.outcomes)
    run.reused = len(chosen) - run.computed

    if not shard:
        others = {name: summary for name, summary in stored.items() if all(one.name != name for one in models)}
        order = None if manifest is None else 1 + max((one.manifest_order or 0 for one in others.values()), default=0)
        written = ResultWriter(folder, assembly, recaps, names, order, cache).write(models, unchanged)
        run.scored, run.every_duration = written.models, written.summaries
        run.summaries = {one.name: one.summary for one in written.models}
        vanished = mark_vanished(folder, others, {one.named_folder for one in models if not one.is_reference})
        remaining = {name: summary for name, summary in others.items() if name not in vanished}
        run.notices += [*written.notices, *left_behind(folder, remaining, [one.folder for one in models])]
        run.alerts += [*written.alerts, *vanished.values()]
        for one in models:
            troubles.add_unmatched(one)
    run.alerts += [] if pattern or manifest or run.alerts else transposed_alerts(troubles.openings)
    run.problems = [problem for key in sorted(troubles.problems) for problem in troubles.problems[key]]
    return run


class _Troubles:
    """What a run keeps of each rollout's outcomes, by model and sample id. Their details would fill the memory."""

    def __init__(self, metrics: Sequence[str]) -> None:
        self._metrics = metrics
        self.problems: dict[tuple[str, str], list[Problem]] = {}
        self.openings: dict[tuple[str, str], bytes] = {}

    def add(self, model: str, sample_id: str, outcomes: Mapping[str, Outcome]) -> None:
        self._note(model, sample_id, {name: outcomes[name].reason for name in self._metrics if name in outcomes})
        if facts := facts_of(outcomes):
            self.openings[model, sample_id] = facts.opening

    def add_unchanged(self, model: str, records: Iterable[Record[Any]], openings: Mapping[str, bytes]) -> None:
        for record in records:
            self._note(model, record.sample_id, {name: record.metrics[name].reason for name in self._metrics})
        self.openings |= {(model, sample_id): opening for sample_id, opening in openings.items()}

    def add_unmatched(self, model: Model) -> None:
        """The samples that have no video, or several."""
        for rollout in model.rollouts:
            if rollout.reason:
                self._note(model.name, rollout.sample.sample_id, dict.fromkeys(self._metrics, rollout.reason))

    def _note(self, model: str, sample_id: str, reasons: Mapping[str, Reason | None]) -> None:
        self.problems[model, sample_id] = list(problems_of(model, sample_id, reasons))


def _parse_shard(shard: str | None) -> slice:
    if shard is None:
        return slice(None)
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(shard).strip())
    if not found or not int(found[2]) or int(found[1]) > int(found[2]):
        raise UsageError(f"--shard is '{shard}'. Give I/N, with I from 0 to N - 1 or from 1 to N.")
    # Shard N is shard 0, so that job arrays may count from 0 or from 1.
    return slice(int(found[1]) % int(found[2]), None, int(found[2]))


def _prepared(out: str | Path) -> OutDir:
    folder = OutDir(out)
    try:
        folder.prepare()
    except OutputError as error:
        raise UsageError(f"{error} Choose another folder with --out.") from error
    return folder


def _first(model: Model, limit: int | None) -> list[SampleFiles]:
    return [rollout for rollout in model.rollouts if rollout.files][:limit]


def _job(
    model: str, request: Request, out: OutDir, all_keys: CacheKeys, cache: Cache | None
) -> tuple[Job | None, Mapping[str, Outcome]]:
    """The work that the rollout needs or, if it needs none, its cached outcomes."""
    own = all_keys.of(request.files)
    keys = {name: own.metrics[name] for name in request.metrics}
    entry = cache.load(request.sample.sample_id, request.files) if cache else None
    if not entry:
        return Job(model, request, keys, out=out if cache else None, stored_inputs=own.stored_inputs), {}
    outcomes = entry.current(entry.identity, keys)
    complete = sum(not outcome.transient for outcome in outcomes.values()) == len(keys)
    if complete and entry.identity.is_current(request.files, request.sample):
        return None, unless_short(outcomes, request)
    return Job(model, request, keys, entry.identity, entry.lasting_keys(), out, own.stored_inputs), {}


def _execute(
    jobs: Sequence[Job], options: PoolOptions, scheduler: str | None, notices: list[str]
) -> Generator[tuple[Job, JobResult], None, None]:
    if jobs and scheduler:
        yield from run_on_cluster(scheduler, jobs, options)
    elif jobs:
        with Pool(options, len(jobs), use_networks(jobs)) as pool:
            notices += pool.notices
            yield from pool.each(run_job, jobs)
