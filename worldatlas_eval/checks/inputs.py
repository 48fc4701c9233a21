"""`wa-eval check`: what each rollout can be scored on, found with the readers that `score` uses."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from worldatlas_eval.core.config import Config, load_config, with_options
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Metric
from worldatlas_eval.core.problems import Problem, any_failure, problems_of
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.core.records import FORMAT, Reason
from worldatlas_eval.core.registry import all_networks, networks_of, select_metrics
from worldatlas_eval.core.sample import DEFAULT_SUITE, dialect_spelling
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.networks.weights import local_weights, named_file
from worldatlas_eval.rollout.outcome import Request, facts_of, unless_short
from worldatlas_eval.run.jobs import Job, evaluated
from worldatlas_eval.run.plan import Inputs, Paths, find_work
from worldatlas_eval.run.pool import Pool, PoolOptions
from worldatlas_eval.run.samples import SampleFiles
from worldatlas_eval.run.transposed import transposed_alerts


class SampleCheck(Struct, frozen=True):
    sample_id: str
    video: str | None
    ready: list[str]  # the metrics whose inputs are all there
    problems: list[Problem]


class ModelCheck(Struct, frozen=True):
    model: str
    folder: str
    samples: list[SampleCheck]
    unmatched_videos: list[str]


class Check(Struct, frozen=True):
    format: int
    ok: bool  # false if any input is broken or there is an alert; absent input does not count
    metrics: list[str]
    models: list[ModelCheck]
    notices: list[str]
    alerts: list[str]  # submissions that were passed over

    @property
    def problems(self) -> list[Problem]:
        return [problem for model in self.models for sample in model.samples for problem in sample.problems]


def check(
    results: Paths = ".",
    *,
    suite: str = DEFAULT_SUITE,
    manifest: str | Path | None = None,
    config: str | Path | Config = "default",
    metrics: str | Iterable[str] | None = None,
    model: str | None = None,
    workers: int | None = None,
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
    dino_weights: str | Path | None = None,
    texture_weights: str | Path | None = None,
    progress: Progress | None = None,
) -> Check:
    """Says what is missing or broken. It loads no network and writes nothing."""
    options = PoolOptions("cpu", workers=workers)
    settings = with_options(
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
    ).settings
    selected = select_metrics(metrics, suite)
    names = tuple(metric.name for metric in selected)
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
            fps=settings.fps,
            may_be_empty=True,
        ),
    )
    models = work.models
    weight_notices, without_weights = _weights(selected, settings)
    jobs = [
        Job(one.name, Request(rollout.files, rollout.sample, settings, names, check_only=True))
        for one in models
        for rollout in one.rollouts
        if rollout.files
    ]
    with Pool(options, len(jobs)) as pool:
        running = pool.each(lambda job, pool: unless_short(evaluated(job.request, pool), job.request), jobs)
        found = {(job.model, job.request.sample.sample_id): one for job, one in reported(running, len(jobs), progress)}

    def checked(model_name: str, rollout: SampleFiles) -> SampleCheck:
        sample_id = rollout.sample.sample_id
        reasons = {
            name: rollout.reason or found[model_name, sample_id][name].reason or without_weights.get(name)
            for name in names
        }
        ready = [name for name, reason in reasons.items() if not reason]
        video = rollout.files.video if rollout.files else None
        return SampleCheck(sample_id, video, ready, list(problems_of(model_name, sample_id, reasons)))

    checks = [
        ModelCheck(one.name, str(one.folder), [checked(one.name, row) for row in one.rollouts], one.unmatched_videos)
        for one in models
    ]
    openings = {key: facts.opening for key, outcomes in found.items() if (facts := facts_of(outcomes))}
    alerts = work.alerts or ([] if pattern or manifest else list(transposed_alerts(openings)))
    ok = not alerts and not any(any_failure(sample.problems) for one in checks for sample in one.samples)
    return Check(FORMAT, ok, list(names), checks, work.notices + weight_notices, alerts)


def _weights(metrics: list[Metric], settings: Settings) -> tuple[list[str], dict[str, Reason]]:
    """Notices of weights still to be downloaded, and the metrics whose named weights file is not there."""
    notices = []
    reasons: dict[str, Reason] = {}
    for name, network in all_networks().items():
        users = [metric.name for metric in metrics if name in networks_of(metric, settings)]
        try:
            if (
                users
                and network.weights
                and not local_weights(network, named_file(network, settings))
                and not network.weights.url
            ):
                notices.append(f"The {network.title} weights are not on this machine yet. `score` will download them.")
        except NotApplicable as error:
            reasons |= dict.fromkeys(users, Reason(error.code, error.message))
    return notices, reasons
