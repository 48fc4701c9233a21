"""`wa-eval report`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from worldatlas_eval.core.errors import NotApplicable, UsageError, unknown_name
from worldatlas_eval.core.extras import import_open3d
from worldatlas_eval.core.outdir import DEFAULT_OUT, REPORT_FOLDER, OutDir, short_hash
from worldatlas_eval.core.progress import Progress
from worldatlas_eval.pages import gallery
from worldatlas_eval.pages.consent import Consent, Refusal
from worldatlas_eval.pages.overview import overview_pages
from worldatlas_eval.pages.render import design_fingerprint, render_sample, static_files
from worldatlas_eval.pages.rollouts import ShownRollout, shown_rollouts
from worldatlas_eval.pages.shared_films import write_films
from worldatlas_eval.pages.site import Site
from worldatlas_eval.results import store
from worldatlas_eval.results.audit import DEFAULT_CASES, pick_cases, stored_audit
from worldatlas_eval.results.leaderboard import current_leaderboard, stored_leaderboard
from worldatlas_eval.run.pool import PoolOptions

PICTURE_CHOICES = ("some", "all", "none")


@dataclass(frozen=True)
class Report:
    index: Path
    rebuilt: int  # sample pages and sets of pictures that had to be made
    ply_files: list[Path]
    notices: list[str]
    videos: list[Path]


def report(
    out: str | Path = DEFAULT_OUT,
    *,
    pictures: str = "some",
    samples: Iterable[str] = (),
    ply: bool = False,
    video: bool = False,
    models: Iterable[str] = (),
    pictures_from: Iterable[str | Path] = (),
    ground_truth: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Builds or updates OUT/report. The arguments are the options of `wa-eval report`."""
    options = PoolOptions("cpu", workers=workers)
    folder = OutDir(out)
    stored = store.read_models(folder.path)
    more = [pictures_from] if isinstance(pictures_from, str | Path) else list(pictures_from)
    consent = Consent(stored, more, ground_truth)
    older_ceilings = [model.name for model in stored if model.summary.is_reference][:-1]
    stored = [model for model in stored if model.name not in older_ceilings]
    filmed = [models] if isinstance(models, str) else list(models)
    named = {samples} if isinstance(samples, str) else set(samples)
    _require_valid(stored, pictures, named, ply)
    _require_filmable(stored, named, video, filmed, ground_truth)
    by_model = {model.name: shown_rollouts(model) for model in stored}
    rollouts = [rollout for listed in by_model.values() for rollout in listed]
    audit = pick_cases(stored, _audit_size(folder))
    chosen = gallery.default_choice(by_model, audit) if pictures == "some" else set()
    chosen |= {(one.model, one.record.sample_id) for one in rollouts if pictures == "all"}

    with folder.locked(REPORT_FOLDER):
        site = Site(folder)
        try:
            gallery.make_pictures(
                site, rollouts, chosen, named, consent, ply, options, progress, partial(_write_page, site)
            )
            rebuilt = site.written
            made_from = (
                design_fingerprint(),
                [one.page_key() for one in rollouts],
                [model.summary for model in stored],
                stored_leaderboard(folder),
                audit,
            )
            if site.reuse("overview", key := short_hash(msgspec.json.encode(made_from))) is None:
                pages = overview_pages(current_leaderboard(folder, stored), stored, by_model, audit)
                site.put("overview", key, dict(pages) | static_files())
            site.sweep()
        finally:
            site.save()
        shown = _filmed(folder, stored, by_model, filmed, named) if video else []
        videos, film_notices = write_films(folder, shown, consent, options)

    exported = (one for one in rollouts if ply and one.record.sample_id in named)
    ply_files = [site.root / one.folder / name for one in exported for name in one.pictures if name.endswith(".ply")]
    notices = list(_notices(by_model))
    if ply and not ply_files:
        notices.append("No PLY was written: the chosen samples have no scene F1, or their files have moved.")
    return Report(site.root / "index.html", rebuilt, ply_files, notices + film_notices, videos)


def _filmed(
    folder: OutDir,
    models: Sequence[store.StoredModel],
    by_model: dict[str, list[ShownRollout]],
    chosen: Sequence[str],
    samples: set[str],
) -> list[ShownRollout]:
    """The samples' rollouts of the chosen models, or of all in the order of their ranks."""
    rankings = current_leaderboard(folder, models, outline=True).every_ranking
    names = dict.fromkeys(chosen or (row.model for ranking in rankings for row in ranking.all_rows))
    return [one for name in names for one in by_model[name] if one.record.sample_id in samples]


def _write_page(site: Site, rollout: ShownRollout) -> None:
    site.page(rollout.page, f"{design_fingerprint()} {rollout.page_key()}", partial(render_sample, rollout))


def _require_filmable(
    models: Sequence[store.StoredModel], samples: set[str], video: bool, filmed: Sequence[str], ground_truth: bool
) -> None:
    if unknown := [name for name in filmed if all(model.name != name for model in models)]:
        raise UsageError(unknown_name("model", unknown[0], (model.name for model in models)))
    if filmed and not video:
        raise UsageError("--model chooses the models of --video. Add that too.")
    if video and not samples:
        raise UsageError("--video films the samples named with --sample. Name at least one.")
    if video and not models[0].suite.film:
        raise UsageError(f"The suite {models[0].suite.name} has no films for --video.")
    if video and models[0].suite.reference == "truth" and not ground_truth:
        raise UsageError(f"The films of the suite {models[0].suite.name} show the ground truth. Add --ground-truth.")


def _require_valid(models: Sequence[store.StoredModel], pictures: str, samples: set[str], ply: bool) -> None:
    if pictures not in PICTURE_CHOICES:
        raise UsageError(unknown_name("choice of --pictures", pictures, PICTURE_CHOICES))
    known = {record.sample_id for model in models for record in model.records}
    if unknown := sorted(samples - known):
        raise UsageError(unknown_name("sample", unknown[0], sorted(known)))
    if ply and not samples:
        raise UsageError("--ply exports the clouds of the samples named with --sample. Name at least one.")
    if ply:
        try:
            import_open3d()
        except NotApplicable as error:
            raise UsageError(error.message) from error


def _audit_size(folder: OutDir) -> int:
    stored = stored_audit(folder)
    return max([DEFAULT_CASES, *map(len, stored.cases.values() if stored else ())])


def _notices(by_model: dict[str, list[ShownRollout]]) -> Iterator[str]:
    for model, rollouts in by_model.items():
        if moved := sum(rollout.video_moved for rollout in rollouts):
            yield f"{model}: {moved} of its videos have moved since they were scored, and get no new pictures."
        refusals = [refusal.value for refusal in Refusal]
        for words in refusals:
            if refused := sum(rollout.picture_problem == words for rollout in rollouts):
                yield f"{model}, {refused} of its samples: {words}"
        failed = (one for one in rollouts if one.picture_problem not in (None, *refusals))
        yield from (f"{model}, {one.record.sample_id}: {one.picture_problem}" for one in failed)
