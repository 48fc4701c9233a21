"""`wa-eval report`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

from worldatlas_eval.core.errors import NotApplicable, UsageError, unknown_name
from worldatlas_eval.core.extras import import_open3d
from worldatlas_eval.core.outdir import DEFAULT_OUT, REPORT_FOLDER, OutDir
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.pages import gallery
from worldatlas_eval.pages.consent import OUTSIDE, named_folders
from worldatlas_eval.pages.render import design_fingerprint, render, render_sample, static_files
from worldatlas_eval.pages.rollouts import ShownRollout, model_folder, shown_rollouts
from worldatlas_eval.pages.site import Site
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.results.audit import DEFAULT_CASES, Audit, pick_cases, stored_audit
from worldatlas_eval.results.leaderboard import stored_leaderboard
from worldatlas_eval.results.ranking import Leaderboard, divisions_of, rank_models
from worldatlas_eval.run.pool import PoolOptions

PICTURE_CHOICES = ("some", "all", "none")


@dataclass(frozen=True)
class Report:
    index: Path
    rebuilt: int  # sample pages and sets of pictures that had to be made
    ply_files: list[Path]
    notices: list[str]


def report(
    out: str | Path = DEFAULT_OUT,
    *,
    pictures: str = "some",
    samples: Iterable[str] = (),
    ply: bool = False,
    pictures_from: Iterable[str | Path] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Builds or updates OUT/report. The arguments are the options of `wa-eval report`."""
    options = PoolOptions("cpu", workers=workers)
    folder = OutDir(out)
    models = store.read_models(folder.path)
    named = {samples} if isinstance(samples, str) else set(samples)
    _require_valid(models, pictures, named, ply)
    more = [pictures_from] if isinstance(pictures_from, str | Path) else list(pictures_from)
    folders = {model.name: named_folders(model.summary, more) for model in models}
    by_model = {model.name: shown_rollouts(model) for model in models}
    rollouts = [rollout for listed in by_model.values() for rollout in listed]
    audit = pick_cases(models, _audit_size(folder))
    chosen = gallery.default_choice(by_model, audit) if pictures == "some" else set()
    chosen |= {(one.model, one.record.sample_id) for one in rollouts if pictures == "all"}

    with folder.locked(REPORT_FOLDER):
        site = Site(folder)
        try:
            gallery.make_pictures(site, rollouts, chosen, named, folders, ply, options, progress)
            for rollout in reported(rollouts, len(rollouts), progress):
                shown = (rollout.fingerprint, sorted(rollout.pictures), rollout.picture_problem, rollout.video_moved)
                site.page(rollout.page, f"{design_fingerprint()} {shown}", partial(render_sample, rollout))
            rebuilt = site.written
            site.put("overview", "", dict(_overview_pages(folder, models, by_model, audit)) | static_files())
            site.sweep()
        finally:
            site.save()

    exported = (one for one in rollouts if ply and one.record.sample_id in named)
    ply_files = [site.root / one.folder / name for one in exported for name in one.pictures if name.endswith(".ply")]
    notices = list(_notices(by_model))
    if ply and not ply_files:
        notices.append("No PLY was written: the chosen samples have no scene F1, or their files have moved.")
    return Report(site.root / "index.html", rebuilt, ply_files, notices)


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


def _overview_pages(
    folder: OutDir, models: Sequence[store.StoredModel], by_model: dict[str, list[ShownRollout]], audit: Audit
) -> Iterator[tuple[str, bytes]]:
    stored = stored_leaderboard(folder)
    suite = models[0].suite
    rank_by = stored.ranked_by if stored and any(stored.ranked_by in one.records[0].metrics for one in models) else None
    whole = rank_models(models, stored.seed if stored else 0, rank_by=rank_by)
    if stored and _standings(stored) == _standings(whole):
        whole = stored  # it also says what moved
    boards = {
        row.model: board
        for board in reversed(whole.every_duration)
        for row in board.official_rows + board.provisional_rows
    }
    rows = {
        row.model: row
        for board in whole.every_duration
        for row in board.provisional_rows + board.official_rows
        if boards[row.model] is board
    }
    official = {
        row.model for board in whole.every_duration for row in board.official_rows if boards[row.model] is board
    }
    order = dict.fromkeys(
        row.model for board in whole.every_duration for row in board.official_rows + board.provisional_rows
    )
    counted = {
        name: records
        for one in reversed(divisions_of(models))
        for name, records in (one.records | one.references).items()
    }
    tables = {name: ScoreTable(suite, counted[name], name not in official) for name in order}
    passing = {name: list(compress(table.records, table.gates)) for name, table in tables.items()}
    shared = {"charts": suite.charts.draw(passing) if suite.charts else {}, "official": official}

    moved = sum(rollout.video_moved for listed in by_model.values() for rollout in listed)
    ordered = [rows[name] for name in order]
    config = models[0].summary.config.name
    yield (
        "index.html",
        render("index.html", "index.html", suite, whole=whole, moved=moved, rows=ordered, config=config, **shared),
    )
    by_key = {(one.model, one.record.sample_id): one for listed in by_model.values() for one in listed}
    yield "audit.html", render("audit.html", "audit.html", suite, audit=audit, rollouts=by_key)
    for model in models:
        board = boards[model.name]
        ranked_by = board.ranked_by if model.name in official else board.provisional_ranked_by
        score_title = title_of(ranked_by) if ranked_by else f"{suite.title} score"
        page, context = f"{model_folder(model.name)}/index.html", {"row": rows[model.name], "summary": model.summary}
        yield (
            page,
            render(
                "model.html", page, suite, score_title=score_title, rollouts=by_model[model.name], **context, **shared
            ),
        )


def _standings(whole: Leaderboard) -> list[object]:
    return [(board.duration, board.models, board.provisional, board.notes) for board in whole.every_duration]


def _notices(by_model: dict[str, list[ShownRollout]]) -> Iterator[str]:
    for model, rollouts in by_model.items():
        if moved := sum(rollout.video_moved for rollout in rollouts):
            yield f"{model}: {moved} of its videos have moved since they were scored, and get no new pictures."
        if linked := sum(rollout.picture_problem == OUTSIDE for rollout in rollouts):
            yield f"{model}, {linked} of its samples: {OUTSIDE}"
        failed = (one for one in rollouts if one.picture_problem not in (None, OUTSIDE))
        yield from (f"{model}, {one.record.sample_id}: {one.picture_problem}" for one in failed)
