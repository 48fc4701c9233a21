"""The demo's results folder: a few imaginary models, each with one planted behaviour."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.kit.prepare import prepare
from worldatlas_eval.synthetic import Rollout, render_all
from worldatlas_eval.synthetic.behaviours import views

SECONDS, FPS = 60, 4
DEMO_BEHAVIOURS = ("perfect", "fades", "relit", "forgets", "frozen", "never_returns")
DEMO_LOOPS = ("yaw_loop_180", "dolly_loop")


def render_demo(
    out: Path, loops: Sequence[str], behaviours: Sequence[str], progress: Progress | None
) -> tuple[list[Path], Path]:
    """Takes a user's road: start images, a kit, and a video for each row. Returns the models' folders and the manifest.

    Finished rollouts are not rendered again.
    """
    rooms = [
        Rollout(loop, seed=seed, width=320, height=180, frames=SECONDS * FPS + 1, fps=FPS)
        for seed, loop in enumerate(dict.fromkeys(loops), 1)
    ]
    jobs = [
        (replace(room, behaviour=name), out / "results" / name) for name in dict.fromkeys(behaviours) for room in rooms
    ]
    # A kit is never changed, so other loops get another.
    suffix = "" if tuple(loops) == DEMO_LOOPS else f"-{short_hash(' '.join(loops))[:8]}"
    (photos := out / f"photos{suffix}").mkdir(parents=True, exist_ok=True)
    for room in rooms:
        if not (path := photos / f"room_{room.seed:03d}.png").exists():
            Image.fromarray(next(views(room))[0]).save(path)
    kit = prepare(photos, out=out / f"kit{suffix}", seconds=SECONDS, fps=FPS, loops=[room.loop for room in rooms])
    missing = [(rollout, folder) for rollout, folder in jobs if not (folder / f"{rollout.sample_id}.mp4").exists()]
    for _ in reported(render_all(missing), len(missing), progress):
        pass
    return list(dict.fromkeys(folder for _, folder in jobs)), kit.manifest
