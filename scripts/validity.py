"""Scores rendered rollouts, and prints their tables in docs/validity.md.

Rollouts and scores are kept in --folder (3 GB for all parts), so a part that is run again only prints.
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.registry import metrics_of, title_of
from worldatlas_eval.suites.memory_loop.suite import GATE, MEMORY_LOOP
from worldatlas_eval.synthetic import Rollout, render_all
from worldatlas_eval.synthetic.behaviours import views

BEHAVIOURS = ("perfect", "fades", "relit", "forgets", "frozen", "never_returns")
METRICS = [name for name in metrics_of("memory_loop") if not name.startswith(("keystroke", "camera"))]
FOLLOWING, STRICT = "camera_following", "keystroke_strict_action_accuracy"
RECALL, ALIGNED = "memory_recall", "memory_aligned_fidelity"
# The second lap of the double turn truly remembers a room that changed at half-way.
SINGLE_LOOPS = [loop for loop in CAMERA_PATHS if loop != "double_yaw_loop"]
RETRACED = ("yaw_loop_180", "dolly_loop", "palindrome_loop")
SIZE = {"frames": 241, "fps": 4, "depth_shrink": 2}
FLAWS = {
    "none": {},
    "overlays": {"overlays": True},
    "letterbox": {"letterbox": 0.15},
    "blur, exposure and warping": {"motion_blur": 0.02, "exposure_stops": 1, "warping": 0.003},
    "10x pose noise, and 3° of drift": {"position_noise": 0.04, "rotation_noise_degrees": 0.3, "drift_degrees": 3},
}


class Study:
    def __init__(self, folder, seed):
        self.folder, self.seed = folder, seed
        folder.mkdir(parents=True, exist_ok=True)

    def rollouts(self, behaviour, loops=CAMERA_PATHS, rooms=1, **changes):
        """Each loop has its own rooms, which are the same for every behaviour and condition."""
        numbers = {loop: number for number, loop in enumerate(CAMERA_PATHS)}
        seeds = ((loop, self.seed + 6 * room + numbers[loop]) for room in range(rooms) for loop in loops)
        return [Rollout(loop, behaviour, seed, **SIZE | changes) for loop, seed in seeds]

    def scores(self, rollouts, metrics=None, bare=False):
        """Each rollout's results, by metric."""
        folders = [self.folder / "results" / _name(rollout) for rollout in rollouts]
        videos = [folder / f"{rollout.sample_id}.mp4" for rollout, folder in zip(rollouts, folders, strict=True)]
        missing = [job for *job, video in zip(rollouts, folders, videos, strict=True) if not video.exists()]
        list(render_all(missing))
        if bare:
            folders = [self.folder / "bare" / folder.name for folder in folders]
            for folder, video in zip(folders, videos, strict=True):
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(video, folder)
        out = self.folder / ("out-bare" if bare else "out")
        run = wa.score(folders, out=out, metrics=metrics, estimate_poses=bare)
        if not run.ok:
            sys.exit(next(problem.message for problem in run.problems if problem.is_failure))
        return [run.records(folder.name)[0].metrics for folder in folders]


def _name(rollout):
    """A folder for each rollout, named for all that sets it apart."""
    plain = vars(Rollout())
    return "-".join(f"{key}={value}" for key, value in vars(rollout).items() if value != plain[key] or key == "seed")


def table(title, columns, rows):
    def text(cell):
        return "-" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell)

    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(map(text, row))} |", flush=True)


def shown(results, name):
    """Where the gate failed, the metrics that use its pairs compare frames that are no revisit."""
    return None if results[name].details.get("gate_passed") is False and name != GATE else results[name].raw


def means(scores, metrics):
    return [mean(shown(one, name) for one in scores) for name in metrics]


def behaviours(study):
    rows = [
        [behaviour, *means(study.scores(study.rollouts(behaviour, SINGLE_LOOPS)), METRICS)] for behaviour in BEHAVIOURS
    ]
    table("Every metric", ["Behaviour", *map(title_of, METRICS)], rows)


def loops(study):
    """Each sample's id names its loop, which is its command."""
    metrics, scores = [RECALL, FOLLOWING, STRICT], {}
    for behaviour in ("perfect", "forgets", "frozen", "never_returns"):
        posed, bare = (study.scores(study.rollouts(behaviour), [*metrics, GATE], bare) for bare in (False, True))
        scores[behaviour] = list(zip(posed, bare, strict=True))
    rows = [
        [title_of(name), behaviour, *(f"{a[name].raw:.2f} / {b[name].raw:.2f}" for a, b in pairs)]
        for name in metrics
        for behaviour, pairs in scores.items()
    ]
    table("With poses / from the bare video", ["Metric", "Behaviour", *CAMERA_PATHS], rows)
    agreeing = [a[GATE].raw == b[GATE].raw for pairs in scores.values() for a, b in pairs]
    print(f"\nThe gate from estimated poses is that from true poses in {sum(agreeing)} of {len(agreeing)}.")


def paces(study):
    """Perfect rollouts, played on another timeline."""
    times, scorer, rows = np.linspace(0, 1, SIZE["frames"]), wa.Scorer([RECALL, FOLLOWING]), {}
    timelines = {
        "starts 15% late, and hurries": (times - 0.15) / 0.85,
        "runs 1.4 times too fast": 1.4 * times,
        "starts slowly, and speeds up": times**1.6,
        "runs 10% late, and so stops short": times - 0.1,
        "does three quarters of it": 0.75 * times,
    }
    for rollout in study.rollouts("perfect"):
        frames = np.array([picture for picture, _ in views(rollout)])
        for name, shown in timelines.items():
            played = frames[np.rint(shown.clip(0, 1) * (len(frames) - 1)).astype(int)]
            found = scorer.score(played, rollout.fps, loop=rollout.loop).as_dict()
            rows.setdefault(name, [name]).append(f"{found[RECALL]:.2f} / {found[FOLLOWING]:.2f}")
    table("Recall / following, from the bare video", ["The model", *CAMERA_PATHS], rows.values())


def changes(study):
    shares, rows = (0.25, 0.5, 0.75, 1.0), []
    for behaviour in ("moves_objects", "repaints_objects"):
        scores = (study.scores(study.rollouts(behaviour, RETRACED, amount=share), [RECALL]) for share in shares)
        rows.append([behaviour, *(means(found, [RECALL])[0] for found in scores)])
    table("Recall with part of the objects changed", ["Behaviour", *(f"{share:.0%}" for share in shares)], rows)


def flaws(study):
    metrics, rows = [RECALL, *MEMORY_LOOP.headline, ALIGNED], []
    for behaviour in ("perfect", "forgets"):
        for name, flaw in FLAWS.items():
            scores = study.scores(study.rollouts(behaviour, ("yaw_loop_180", "square_loop"), **flaw), metrics)
            rows.append([behaviour, name, *means(scores, metrics)])
    table("What real video adds", ["Behaviour", "Flaw", *map(title_of, metrics)], rows)


PARTS = {part.__name__: part for part in (behaviours, loops, paces, changes, flaws)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=Path("wa-eval-bench/validity"))
    parser.add_argument("--seed", type=int, default=700, help="of the first room")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in options.parts:
        PARTS[part](Study(options.folder, options.seed))
