"""Which rollouts get pictures, and having those made that are not there yet."""

from collections.abc import Callable, Collection, Sequence

from worldatlas_eval.core.metric import Drawing
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.core.sample import sample_of
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.pages.consent import Consent
from worldatlas_eval.pages.drawing import DrawingRequest, draw
from worldatlas_eval.pages.rollouts import ShownRollout
from worldatlas_eval.pages.site import Site
from worldatlas_eval.readers.sidecars import Places, RolloutFiles, SidecarFinder
from worldatlas_eval.results.audit import Audit
from worldatlas_eval.rollout.outcome import Request
from worldatlas_eval.run.pool import Pool, PoolOptions, WorkerLost

EXTREMES = 3
PAIRS_DRAWN = 8
# Raise it when the pictures change, so that stored ones are drawn again.
DRAWING_REVISION = 4
_LEVELS = ("some pairs", "every pair", "every pair and PLY")
_WITH_PLY = len(_LEVELS) - 1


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
    consent: Consent,
    ply: bool,
    options: PoolOptions,
    progress: Progress | None,
    finished: Callable[[ShownRollout], None],
) -> None:
    """Fills in the `pictures` of the `chosen` rollouts, and of all those of `samples`. No other keeps any.

    `finished` is called for each rollout once it has them. Most need none, and are finished while the rest are drawn.
    """
    work = []
    finders: dict[str, SidecarFinder] = {}
    for rollout in rollouts:
        level = 1 + ply if rollout.record.sample_id in samples else 0
        wanted = level or (rollout.model, rollout.record.sample_id) in chosen
        if not (rollout.record.prediction_path and wanted):
            continue
        files = files_of(rollout, finders)
        if refusal := consent.refusal(rollout.model, rollout.record.sample_id, files):
            rollout.picture_problem = refusal.value
            continue
        # What was drawn through a link must not outlast the link, when nothing shows any more where it led.
        by_exception = consent.is_by_exception(rollout.model, files)
        keys = [_key(rollout, one, by_exception) for one in range(len(_LEVELS))]
        allowed = keys if level == _WITH_PLY else keys[:_WITH_PLY]
        stored = {one: kept for one, key in enumerate(allowed) if (kept := site.reuse(rollout.folder, key))}
        rollout.pictures = [name.rpartition("/")[2] for kept in stored.values() for name in kept]
        if max(stored, default=-1) < level and not rollout.video_moved and (request := _request(rollout, files, level)):
            work.append((rollout, keys[level], request))

    def finish_the_others() -> None:
        waiting = {id(rollout) for rollout, _, _ in work}
        others = [rollout for rollout in rollouts if id(rollout) not in waiting]
        for rollout in reported(others, len(others), None if work else progress):
            finished(rollout)

    with Pool(options, len(work)) as pool:
        for (rollout, key, _), drawing in reported(pool.each(_draw, work, finish_the_others), len(work), progress):
            rollout.picture_problem = drawing.problem and rollout.public(drawing.problem)
            if drawing.files:
                drawn = {f"{rollout.folder}/{name}": content for name, content in drawing.files.items()}
                site.put(rollout.folder, "incomplete" if drawing.problem else key, drawn)
                rollout.pictures = list(drawing.files)
            finished(rollout)


def _key(rollout: ShownRollout, level: int, by_exception: bool) -> str:
    return f"{rollout.fingerprint} {DRAWING_REVISION} {_LEVELS[level]} {by_exception}"


def files_of(rollout: ShownRollout, finders: dict[str, SidecarFinder] | None = None) -> RolloutFiles:
    """`finders` keeps each model's listings from one call to the next."""
    made, finders = rollout.summary, {} if finders is None else finders
    truth = made.reference_folder if rollout.suite.reference == "truth" else None
    places = Places(made.vipe_results, made.commands_folder, truth)
    finder = finders.setdefault(rollout.model, SidecarFinder(made.results_folder, places))
    return finder.files_of(rollout.record.prediction_path or "", rollout.record)


def drawing_request(
    rollout: ShownRollout, files: RolloutFiles, pairs: dict[int, tuple[int, int]], export: bool = False
) -> DrawingRequest:
    record, drawing = rollout.record, {name for name, metric in all_metrics().items() if metric.draw}
    drawn = [name for name, result in record.metrics.items() if name in drawing and result.raw is not None]
    request = Request(files, sample_of(record), rollout.settings, ())
    return DrawingRequest(
        request, record.prediction_sha256, record.reference_sha256, pairs, drawn, export, rollout.details()
    )


def _request(rollout: ShownRollout, files: RolloutFiles, level: int) -> DrawingRequest | None:
    frames = rollout.compared_frames()
    places = set(spread(len(frames), len(frames) if level else PAIRS_DRAWN - 1).tolist())
    if (worst := rollout.worst_pair()) is not None:
        places.add(worst)
    request = drawing_request(
        rollout, files, {place: frames[place] for place in sorted(places)}, export=level == _WITH_PLY
    )
    return request if frames or request.drawn_metrics or rollout.suite.has_film(request.details) else None


def _draw(work: tuple[ShownRollout, str, DrawingRequest], pool: Pool) -> Drawing:
    try:
        return pool.call(draw, work[2])
    except WorkerLost as error:
        return Drawing(problem=f"No pictures could be made. {error}")
