"""The demo's results folder: a few imaginary models, each with one planted behaviour."""

from collections.abc import Sequence
from pathlib import Path

from worldatlas_eval.core.progress import Progress, reported
from worldatlas_eval.synthetic import Rollout, render_all

DEMO_BEHAVIOURS = ("perfect", "fades", "relit", "forgets", "frozen", "never_returns")
DEMO_LOOPS = ("yaw_loop_180", "dolly_loop")


def render_demo(
    results: Path, loops: Sequence[str], behaviours: Sequence[str], progress: Progress | None
) -> list[Path]:
    """Renders each behaviour as a model, and returns their folders. Finished rollouts are not rendered again."""
    jobs = [
        (Rollout(loop, behaviour, seed, width=320, height=180, frames=241, fps=4), results / behaviour)
        for behaviour in dict.fromkeys(behaviours)
        for seed, loop in enumerate(dict.fromkeys(loops), 1)
    ]
    missing = [(rollout, folder) for rollout, folder in jobs if not (folder / f"{rollout.sample_id}.mp4").exists()]
    for _ in reported(render_all(missing), len(missing), progress):
        pass
    return list(dict.fromkeys(folder for _, folder in jobs))
