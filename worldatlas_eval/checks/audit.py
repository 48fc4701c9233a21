"""`wa-eval audit --verify`: scoring an audit's cases again, from the files and with no cache."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from worldatlas_eval.core.config import stored_settings
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import AUDIT_FILE, DEFAULT_OUT, OutDir
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.core.registry import all_metrics, select_metrics
from worldatlas_eval.readers.sidecars import Places, SidecarFinder
from worldatlas_eval.results.audit import Audit, Side
from worldatlas_eval.results.store import read_document
from worldatlas_eval.rollout.outcome import Request
from worldatlas_eval.run.jobs import Job, JobResult, run_job, use_networks
from worldatlas_eval.run.pool import Pool, PoolOptions


@dataclass(frozen=True, order=True)
class Drift:
    model: str
    sample_id: str
    metric: str
    message: str


@dataclass(frozen=True)
class Verification:
    checked: int  # scores
    drifts: list[Drift]

    @property
    def ok(self) -> bool:
        return not self.drifts


def verify_audit(
    out: str | Path = DEFAULT_OUT, *, device: str = "auto", workers: int | None = None, progress: Progress | None = None
) -> Verification:
    """Checks OUT/audit.json, or the audit file named, against the videos as they are now. It writes nothing."""
    options = PoolOptions(device, workers=workers)
    path = OutDir(out).path
    path = path if path.is_file() else path / AUDIT_FILE
    if not path.exists():
        raise UsageError(f"There is no {path} to verify. Run `wa-eval audit` first.")
    audit = read_document(path, Audit)
    claims: dict[tuple[str, str], dict[str, Side]] = defaultdict(dict)
    for metric, cases in audit.cases.items():
        for case in cases:
            for side in (case.higher, case.lower):
                claims[side.model, case.sample_id][metric] = side

    samples = {sample.sample_id: sample for sample in audit.samples}
    jobs: dict[str, list[Job]] = defaultdict(list)
    for (model, sample_id), sides in claims.items():
        if model not in audit.models or sample_id not in samples:
            raise UsageError(f"{path} has a case of {model} on {sample_id}, but does not list both.")
        made, side = audit.models[model], next(iter(sides.values()))
        places = Places(made.vipe_results, made.commands_folder, made.reference_folder)
        files = SidecarFinder(made.results_folder, places).files_of(side.video_path or "", samples[sample_id])
        names = tuple(metric.name for metric in select_metrics(sides, audit.suite))
        request = Request(files, samples[sample_id], stored_settings(made.settings, side.estimated_poses), names)
        jobs["fp32" if made.precision == "fp32" else "auto"].append(Job(model, request))

    drifts = []
    for precision, listed in jobs.items():
        with Pool(replace(options, precision=precision), len(listed), use_networks(listed)) as pool:
            for job, result in reported(pool.each(run_job, listed), len(listed), progress):
                key = job.model, job.request.sample.sample_id
                found = ((metric, _drift(metric, side, result)) for metric, side in claims[key].items())
                drifts += [Drift(*key, metric, message) for metric, message in found if message]
    return Verification(sum(map(len, claims.values())), sorted(drifts))


def _drift(metric: str, claim: Side, result: JobResult) -> str | None:
    outcome = result.outcomes[metric]
    if outcome.raw is None:
        return f"was {claim.raw:.4f}, and cannot be measured now: {outcome.reason and outcome.reason.message}"
    scores = f"was {claim.raw:.4f}, is {outcome.raw:.4f}"
    if result.identity.states["video"].digest != claim.video_sha256:
        return f"{scores}; {claim.video_path} has another checksum"
    if outcome.status != claim.status:
        return f"{scores}; its status was {claim.status}, and is {outcome.status}"
    return scores if abs(outcome.raw - claim.raw) > all_metrics()[metric].tolerance else None
