"""Which rollouts get pictures, and having those made that are not there yet."""

from collections.abc import Collection, Sequence
from contextlib import closing

from worldatlas_eval.core.manifest import sample_of
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.pages.orders import Drawing, Order
from worldatlas_eval.pages.rollouts import ShownRollout
from worldatlas_eval.pages.site import Site
from worldatlas_eval.readers.sidecars import SidecarFinder
from worldatlas_eval.results.audit import Audit
from worldatlas_eval.run.child import ChildDied
from worldatlas_eval.run.engine import Engine, EngineOptions
from worldatlas_eval.run.jobs import run_here

EXTREMES = 3
PAIRS_DRAWN = 8
# Raise it when the pictures change, so that stored ones are drawn again.
DRAWING_REVISION = 1
_LEVELS = ("some pairs", "every pair", "every pair and PLY")


def default_choice(rollouts: dict[str, list[ShownRollout]], audit: Audit) -> set[tuple[str, str]]:
    """(model, sample id) of the audit cases, and of each model's worst and best few."""
    cases = [case for listed in audit.cases.values() for case in listed]
    chosen = {(side.model, case.sample_id) for case in cases for side in (case.higher, case.lower)}
    for model, listed in rollouts.items():
        ranked = [one for one in listed if one.score is not None]
        ranked = ranked or [one for one in listed if one.status not in ("not scored", "broken")]
        chosen |= {(model, one.record.sample_id) for one in ranked[:EXTREMES] + ranked[-EXTREMES:]}
    return chosen


def make_pictures(
    site: Site,
    rollouts: Sequence[ShownRollout],
    chosen: Collection[tuple[str, str]],
    samples: Collection[str],
    ply: bool,
    workers: int | None,
    progress: Progress | None,
) -> None:
    """Fills in each rollout's `pictures`. Those made earlier stay for as long as their scores do."""
    orders = []
    finders: dict[str, SidecarFinder] = {}
    for rollout in rollouts:
        level = 1 + ply if rollout.record.sample_id in samples else 0
        stored = {
            one: files for one in range(len(_LEVELS)) if (files := site.reuse(rollout.folder, _key(rollout, one)))
        }
        rollout.pictures = [name.rpartition("/")[2] for files in stored.values() for name in files]
        wanted = level or (rollout.model, rollout.record.sample_id) in chosen
        if wanted and max(stored, default=-1) < level and rollout.record.prediction_path and not rollout.video_moved:
            made = rollout.summary
            finder = finders.setdefault(rollout.model, SidecarFinder(made.results_folder, made.vipe_results))
            if order := _order(rollout, finder, level):
                orders.append((rollout, level, order))

    with closing(run_here(_draw, orders, EngineOptions("cpu"), workers)) as running:
        for (rollout, level, _), drawing in reported(running, len(orders), progress):
            rollout.picture_problem = drawing.problem and rollout.public(drawing.problem)
            if drawing.files:
                drawn = {f"{rollout.folder}/{name}": content for name, content in drawing.files.items()}
                site.put(rollout.folder, "incomplete" if drawing.problem else _key(rollout, level), drawn)
                rollout.pictures = list(drawing.files)


def _key(rollout: ShownRollout, level: int) -> str:
    return f"{rollout.fingerprint} {DRAWING_REVISION} {_LEVELS[level]}"


def _order(rollout: ShownRollout, finder: SidecarFinder, level: int) -> Order | None:
    record, frames = rollout.record, rollout.compared_frames()
    scene = record.metrics.get("memory_scene_f1")
    scene_f1 = scene.raw if scene else None
    if not frames and scene_f1 is None:
        return None
    places = set(spread(len(frames), len(frames) if level else PAIRS_DRAWN - 1).tolist())
    if (worst := rollout.worst_pair()) is not None:
        places.add(worst)
    pairs = {place: frames[place] for place in sorted(places)}
    files, settings = finder.files_of(record.prediction_path or ""), rollout.settings
    return Order(files, sample_of(record), settings, record.prediction_sha256, pairs, scene_f1, ply=level == 2)


def _draw(work: tuple[ShownRollout, int, Order], engine: Engine) -> Drawing:
    try:
        drawing: Drawing = engine.call("worldatlas_eval.pages.drawing:draw", work[2])
    except ChildDied as error:
        return Drawing(problem=f"The process that was drawing this rollout {error}.")
    return drawing
