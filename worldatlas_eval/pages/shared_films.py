"""`report --video`: one sample as an MP4 to send to a colleague."""

from collections.abc import Sequence
from pathlib import Path

from worldatlas_eval.core.outdir import REPORT_FOLDER, OutDir
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample_page import Shot
from worldatlas_eval.pages.consent import Consent
from worldatlas_eval.pages.drawing import film_shots
from worldatlas_eval.pages.film import MAKER, shared_film
from worldatlas_eval.pages.gallery import drawing_request, files_of
from worldatlas_eval.pages.publishing import is_slug, slug
from worldatlas_eval.pages.rollouts import ShownRollout
from worldatlas_eval.pages.site import remove
from worldatlas_eval.results.superseded import replace_documents
from worldatlas_eval.run.pool import Pool, PoolOptions, WorkerLost

MOST_MODELS = 8


def _heading(rollout: ShownRollout) -> str:
    """Single frames can look perfect in a video that scored 0, so the whole video's result stands over them."""
    record = rollout.record
    scores = ((name, rollout.shown_score(name)) for name in (*rollout.suite.leading, *record.metrics))
    first = next((f"{title_of(name)} {score:.2f}" for name, score in scores if score is not None), None)
    return f"{rollout.model}\n{', '.join(filter(None, (record.verdict, first)))}"


def _is_ours(film: Path) -> bool:
    return film.is_file() and MAKER.encode() in film.read_bytes()


def write_films(
    out: OutDir, rollouts: Sequence[ShownRollout], consent: Consent, options: PoolOptions
) -> tuple[list[Path], list[str]]:
    """A file for each sample, with its models in the order given. Also returns why any model is not in one.

    The films of earlier commands are removed: they may show what this one does not allow.
    """
    folder = out.path / REPORT_FOLDER / "videos"
    remove([path for path in folder.glob("*.mp4") if is_slug(path.stem) and _is_ours(path)], folder.parent)
    by_sample: dict[str, list[ShownRollout]] = {}
    for rollout in (rollout for rollout in rollouts if rollout.record.prediction_path):
        by_sample.setdefault(rollout.record.sample_id, []).append(rollout)

    def shots_of(rollout: ShownRollout, pool: Pool) -> list[Shot] | str:
        if refusal := consent.refusal(rollout.model, rollout.record.sample_id, files := files_of(rollout)):
            return refusal.value
        try:
            return pool.call(film_shots, drawing_request(rollout, files, {}))
        except WorkerLost as error:
            return str(error)

    files, notices = {}, []
    with Pool(options, len(rollouts)) as pool:
        for sample_id, listed in by_sample.items():
            if len(listed) > MOST_MODELS:
                notices.append(
                    f"The video of {sample_id} shows the first {MOST_MODELS} models. Choose others with --model."
                )
            found = {rollout.model: shots for rollout, shots in pool.each(shots_of, listed[:MOST_MODELS])}
            notices += [
                f"{name} is not in the video of {sample_id}. {why}"
                for name, why in found.items()
                if isinstance(why, str)
            ]
            if models := {_heading(one): shots for one in listed if isinstance(shots := found.get(one.model), list)}:
                files[folder / f"{slug(sample_id)}.mp4"] = shared_film(models, listed[0].suite.film_legend)
    replace_documents(out, files, [path for path in files if path.exists()])
    return list(files), notices
