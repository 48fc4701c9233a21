"""Scores rendered rollouts whose truth is known, and prints the tables of docs/validity.md and docs/bare-videos.md.

Rollouts and scores are kept in --folder (40 GB for all parts), so a part that is run again only prints.
"""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import worldatlas_eval as wa
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.suites.memory_loop.loops import CAMERA_PATHS
from worldatlas_eval.suites.memory_loop.suite import GATE, MEMORY_LOOP
from worldatlas_eval.synthetic import Rollout, render_all

BEHAVIOURS = ("perfect", "fades", "relit", "forgets", "frozen", "never_returns")
METRICS = list(wa.all_metrics())
FIDELITY, ALIGNED, COVISIBLE = "memory_revisit_fidelity", "memory_aligned_fidelity", "memory_covisible_f1"
CONDITIONS = {
    "as rendered": {},
    "3x pose noise": {"position_noise": 0.012, "rotation_noise_degrees": 0.09},
    "10x pose noise": {"position_noise": 0.04, "rotation_noise_degrees": 0.3},
    "2% depth noise": {"depth_noise": 0.02},
    "half resolution": {"width": 192, "height": 108},
    "double resolution": {"width": 768, "height": 432},
    "CRF 38": {"crf": 38},
}


class Study:
    def __init__(self, folder, seed):
        self.folder, self.seed = folder, seed
        folder.mkdir(parents=True, exist_ok=True)
        self.published = folder / "worldatlas.yaml"
        self.published.write_text("extends: worldatlas\nsettings: {texture_model: null}\n")

    def rollouts(self, behaviour, loops=CAMERA_PATHS, rooms=1, **changes):
        """Each loop has its own rooms, which are the same for every behaviour and condition."""
        numbers = {loop: number for number, loop in enumerate(CAMERA_PATHS)}
        seeds = ((loop, self.seed + 6 * room + numbers[loop]) for room in range(rooms) for loop in loops)
        return [Rollout(loop, behaviour, seed, **changes) for loop, seed in seeds]

    def scores(self, rollouts, config="default", metrics=None, bare=False):
        """Each rollout's raw scores, by metric."""
        folders = [self.folder / "results" / _name(rollout) for rollout in rollouts]
        videos = [folder / f"{rollout.sample_id}.mp4" for rollout, folder in zip(rollouts, folders, strict=True)]
        missing = [job for *job, video in zip(rollouts, folders, videos, strict=True) if not video.exists()]
        list(render_all(missing))
        if bare:
            folders = [self.folder / "bare" / folder.name for folder in folders]
            for folder, video in zip(folders, videos, strict=True):
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(video, folder)
        out = self.folder / f"out-{'bare' if bare else Path(config).stem}"
        run = wa.score(folders, out=out, config=config, metrics=metrics, estimate_poses=bare)
        if not run.ok:
            sys.exit(next(problem.message for problem in run.problems if problem.is_failure))
        return [{name: one.raw for name, one in run.records(folder.name)[0].metrics.items()} for folder in folders]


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


def means(scores, metrics):
    return [mean(one[name] for one in scores) for name in metrics]


def behaviours(study):
    rollouts = [rollout for behaviour in BEHAVIOURS for rollout in study.rollouts(behaviour)]
    for config in ("default", study.published):
        scored = zip(rollouts, study.scores(rollouts, config), strict=True)
        rows = [[one.behaviour, one.loop, *(scores[name] for name in METRICS)] for one, scores in scored]
        table(f"Under `{Path(config).stem}`", ["Behaviour", "Loop", *map(title_of, METRICS)], rows)


def rooms(study):
    rows = []
    perfect, replaced = (
        study.scores(study.rollouts(one, rooms=5), metrics=[ALIGNED, COVISIBLE]) for one in ("perfect", "forgets")
    )
    for number, loop in enumerate(CAMERA_PATHS):
        extremes = ((min, perfect), (max, replaced))
        rows.append(
            [
                loop,
                *(
                    pick(one[name] for one in scores[number::6])
                    for pick, scores in extremes
                    for name in (ALIGNED, COVISIBLE)
                ),
            ]
        )
    columns = ["Loop", "Perfect: aligned", "Perfect: covisible", "Replaced: aligned", "Replaced: covisible"]
    table("The worst of five rooms", columns, rows)


def changes(study):
    loops, rows = [loop for loop in CAMERA_PATHS if loop != "double_yaw_loop"], []
    metrics = ["memory_scene_f1", ALIGNED, COVISIBLE]
    cases = [
        (behaviour, share) for behaviour in ("moves_objects", "repaints_objects") for share in (0.25, 0.5, 0.75, 1.0)
    ]
    for behaviour, amount in [("perfect", 1.0), *cases, *(("moves_walls", metres) for metres in (-0.5, 0.15, 0.5))]:
        scores = study.scores(study.rollouts(behaviour, loops, amount=amount), metrics=metrics)
        shown = {"perfect": "", "moves_walls": f"{amount:+} m"}.get(behaviour, f"{amount:.0%}")
        rows.append([behaviour, shown, *means(scores, metrics)])
    table("Part of the room changed", ["Behaviour", "Amount", *map(title_of, metrics)], rows)


def robustness(study):
    loops, metrics = (
        ("yaw_loop_180", "square_loop", "palindrome_loop"),
        [one for one in METRICS if one != "memory_half_life"],
    )
    for behaviour in ("perfect", "forgets"):
        cases = [rollout for change in CONDITIONS.values() for rollout in study.rollouts(behaviour, loops, **change)]
        scores = study.scores(cases, metrics=metrics)
        rows = [[name, *means(scores[len(loops) * n :][: len(loops)], metrics)] for n, name in enumerate(CONDITIONS)]
        table(f"Worse input: {behaviour}", ["Condition", *map(title_of, metrics)], rows)
    levels = list(CONDITIONS)[:3]
    gates = [study.scores(study.rollouts("frozen", **CONDITIONS[name]), metrics=[GATE]) for name in levels]
    table(
        "Frozen videos that pass the gate",
        levels,
        [[f"{sum(one[GATE] for one in scores):.0f} of 6" for scores in gates]],
    )


def half_lives(study):
    loops, planted, name = ("yaw_loop_180", "dolly_loop", "palindrome_loop"), (5.0, 15.0, 30.0), "memory_half_life"
    cases = [rollout for seconds in planted for rollout in study.rollouts("fades", loops, half_life_seconds=seconds)]
    cases += [
        replace(rollout, half_life_seconds=15.0)
        for change in list(CONDITIONS.values())[1:]
        for rollout in study.rollouts("fades", loops, **change)
    ]
    found = [one[name] and f"{60 * one[name]:.1f}" for one in study.scores(cases, metrics=[name])]
    labels = [f"{seconds:g} s" for seconds in planted] + [f"15 s, {condition}" for condition in list(CONDITIONS)[1:]]
    table(
        "Half-life found, in seconds",
        ["Planted", *loops],
        [[label, *found[3 * n : 3 * n + 3]] for n, label in enumerate(labels)],
    )


def estimated_poses(study):
    models, metrics = ("perfect", "forgets", "frozen", "never_returns"), [GATE, *MEMORY_LOOP.provisional.headline]
    rows, standings = [], []
    for size in ({}, {"width": 832, "height": 480, "frames": 1441, "fps": 24, "depth_shrink": 8}):
        rollouts = [rollout for model in models for rollout in study.rollouts(model, **size)]
        label = f"{rollouts[0].width} x {rollouts[0].height}, {rollouts[0].fps} fps"
        true, estimated = (study.scores(rollouts, metrics=metrics, bare=bare) for bare in (False, True))
        both = list(zip(true, estimated, strict=True))
        errors = [abs(a[FIDELITY] - (b[FIDELITY] or 0)) for a, b in both if a[GATE]]
        rows.append(
            [
                label,
                f"{sum(a[GATE] == b[GATE] for a, b in both)} of {len(both)}",
                f"{np.mean(errors):.3f}",
                f"{max(errors):.3f}",
            ]
        )
        for source, scores in (("true", true), ("estimated", estimated)):
            tasks = [
                (one[GATE] or 0) * (mean(one[name] for name in MEMORY_LOOP.provisional.headline) or 0) for one in scores
            ]
            standings.append([label, source, *map(float, np.reshape(tasks, (len(models), -1)).mean(axis=1))])
    table("Estimated against true poses", ["Video", "Gates that agree", "Mean fidelity error", "Largest"], rows)
    table("Provisional memory score", ["Video", "Poses", *models], standings)


PARTS = {part.__name__: part for part in (behaviours, rooms, changes, robustness, half_lives, estimated_poses)}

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
