"""Times wa-eval on rendered full-size rollouts, against the plain reference scorer. Needs the `dev` extra.

Each part prints a Markdown table. The inputs take 3 GB for each rollout, and are kept for the next run.
"""

import argparse
import json
import platform
import resource
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

import worldatlas_eval as wa
from worldatlas_eval.core.hardware import cpu_has_bfloat16, usable_cores
from worldatlas_eval.synthetic import Rollout, render_all

CLOSED_LOOP = ",".join(name for name, metric in wa.all_metrics().items() if metric.position <= 6)
COMMAND = [sys.executable, "-m", "worldatlas_eval"]
# These loops retrace their path, so each gives 24 pairs.
LOOPS = ("yaw_loop_180", "dolly_loop", "palindrome_loop", "double_yaw_loop")
BEHAVIOURS = ("perfect", "fades", "forgets", "relit")
SHAPES = ((1280, 704, 961, 16), (832, 480, 1441, 24))


def rendered(folder, rollouts):
    missing = [(one, folder) for one in rollouts if not (folder / f"{one.sample_id}.mp4").exists()]
    for video in render_all(missing):
        print(f"Rendered {video}", file=sys.stderr)
    return folder


def full_size(options):
    rollouts = [
        Rollout(LOOPS[n // 2 % 4], BEHAVIOURS[(n // 2 + n % 2) % 4], options.seed + n, *SHAPES[n % 2])
        for n in range(options.rollouts)
    ]
    return rendered(options.folder / f"full-{options.rollouts}-{options.seed}", rollouts)


def timed(command, output=subprocess.DEVNULL):
    """Wall seconds, and the peak of the resident memory summed over the process and its children, in GB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.DEVNULL)
    while True:
        try:
            if process.wait(0.1):
                sys.exit(f"Failed: {' '.join(map(str, command))}")
            return time.perf_counter() - started, peak / 1e9
        except psutil.TimeoutExpired:
            pass
        try:
            peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
        except psutil.Error:
            continue


def score(results, out, *more):
    return timed([*COMMAND, "score", results, "--out", out, "--no-cache", *more])


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)


def differences(expected, records):
    """The largest difference from the reference in each metric. Any other disagreement is fatal."""
    largest = Counter()
    for reference, record in zip(sorted(expected, key=lambda one: one["sample_id"]), records, strict=True):
        details = record.metrics["memory_revisit_fidelity"].details
        assert [[pair["first_index"], pair["revisit_index"]] for pair in details["per_pair"]] == reference["pairs"]
        assert record.metrics["memory_scene_f1"].details["split_source"] == reference["split_source"]
        for name, value in reference["scores"].items():
            raw = record.metrics[name].raw
            assert (raw is None) == (value is None), (record.sample_id, name, raw, value)
            largest[name] = max(largest[name], abs((raw or 0) - (value or 0)))
    return largest


def whole(options):
    results, out = full_size(options), options.folder / "out"
    table("Run", "Seconds", "Times the reference", "Peak GB")
    with (options.folder / "reference.jsonl").open("w+") as lines:
        baseline, memory = timed([sys.executable, Path(__file__).with_name("reference_scorer.py"), results], lines)
        lines.seek(0)
        expected = [json.loads(line) for line in lines]
    row("Reference scorer", baseline, 1.0, memory)
    drift = {}
    for precision in ("auto", "fp32"):
        seconds, memory = score(results, out / precision, "--metrics", CLOSED_LOOP, "--precision", precision)
        row(f"Closed-loop six, `--precision {precision}`", seconds, baseline / seconds, memory)
        drift[precision] = differences(expected, wa.read_scores(out / precision / results.name))
    call = "import sys, worldatlas_eval as wa; wa.score(sys.argv[1], out=sys.argv[2], metrics=sys.argv[3], cache=False)"
    seconds, memory = timed([sys.executable, "-c", call, results, out / "api", CLOSED_LOOP])
    row("Closed-loop six, Python API", seconds, baseline / seconds, memory)
    seconds, memory = score(results, out / "all")
    row("All ten metrics", seconds, "", memory)
    table("Largest difference from the reference", *drift)
    for name in drift["auto"]:
        row(f"`{name}`", *(f"{found[name]:.1e}" for found in drift.values()))


def alone(options):
    results, out = full_size(options), options.folder / "out" / "alone"
    table("Metric alone", "Seconds", "Peak GB")
    for name in wa.all_metrics():
        row(f"`{name}`", *score(results, out, "--metrics", name))
    row("`wa-eval check`", *timed([*COMMAND, "check", results]))


def stages(options):
    """Each stage on one core, in a worker like those of a run."""
    from worldatlas_eval.run.engine import Engine, EngineOptions

    videos = sorted(full_size(options).glob("*.mp4"))
    with Engine(EngineOptions("cpu"), core_count=1) as engine:
        spent = sum((engine.call("benchmark:stage_seconds", video) for video in videos), Counter())
    table("Stage", "Core-seconds for each rollout")
    for name, seconds in spent.most_common():
        row(name, seconds / len(videos))


def stage_seconds(video, services):
    from worldatlas_eval.rollout.resources import Resources

    local, spent = vars(stage_seconds).setdefault("services", Resources("cpu")), Counter()
    local.load("dino", None)
    rollout = wa.analyze_memory_rollout(video, resources=local)
    steps = {
        "Packets, poses and revisits": lambda: rollout.pairs,
        "Decoding": lambda: rollout.pictures.views(rollout.pair_frames),
        "DINOv2, with its resizing": lambda: rollout.pictures.dino_similarity(rollout.pair_frames),
        "SSIM": lambda: rollout.pictures.ssim(rollout.pair_frames),
        "CIELAB": lambda: rollout.pictures.lab_shifts(rollout.pair_frames),
        "SIFT, and matching in float32": lambda: rollout.pictures.sift_matches(rollout.pair_frames),
        "Mask, clouds and ICP": lambda: wa.all_metrics()["memory_scene_f1"].compute(rollout, rollout.settings),
    }
    for name, step in steps.items():
        started = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
        step()
        spent[name] = sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) - started
        services.pulse()
    return spent


def long(options):
    table("832 x 480 at 24 fps", "Seconds", "Peak GB")
    for minutes in (1, 10):
        rollout = Rollout("palindrome_loop", "perfect", options.seed, 832, 480, 1440 * minutes + 1, 24)
        results, out = rendered(options.folder / f"long-{minutes}", [rollout]), options.folder / "out" / "long"
        row(f"{minutes} min, closed-loop six", *score(results, out, "--metrics", CLOSED_LOOP))
        row(f"{minutes} min, gate", *score(results, out, "--metrics", "return_gate"))
        bare = results.with_name(f"{results.name}-bare")
        bare.mkdir(exist_ok=True)
        shutil.copy(results / f"{rollout.sample_id}.mp4", bare)
        row(
            f"{minutes} min, gate with `--estimate-poses`",
            *score(bare, out, "--metrics", "return_gate", "--estimate-poses"),
        )


def refresh(options):
    """20 models x 480 rollouts. Six are scored; the rest are hard links to them, entered in the cache as they are."""
    from worldatlas_eval.core.outdir import OutDir
    from worldatlas_eval.rollout.identity import identify
    from worldatlas_eval.run.cache import Cache, Entry
    from worldatlas_eval.run.cache_keys import CacheKeys
    from worldatlas_eval.run.plan import find_work

    root = options.folder / "refresh"
    originals = [Rollout(LOOPS[n % 3], BEHAVIOURS[n % 4], n) for n in range(6)]
    source, results, out = rendered(root / "source", originals), root / "results", root / "out"
    if not out.exists():
        origin = {}
        for model, number in ((model, number) for model in range(20) for number in range(480)):
            one = originals[number % 3 + 3 * (number % 23 < model)]
            folder, stem = results / f"model-{model:02d}", f"memory-{one.loop}-pool_{number:03d}"
            sidecars = folder / "annotations_vipe" / f"{stem}_vipe_ann"
            sidecars.mkdir(parents=True)
            (folder / f"{stem}.mp4").hardlink_to(source / f"{one.sample_id}.mp4")
            for file in (source / "annotations_vipe" / f"{one.sample_id}_vipe_ann").iterdir():
                (sidecars / file.name).hardlink_to(file)
            origin[folder.name, stem] = one.sample_id
        wa.score(source, out=root / "source-out")  # after linking, which changes the files' stamps
        recipes = CacheKeys(wa.load_config(), "auto", OutDir(out)).of(estimated_poses=False)
        cache = Cache(OutDir(root / "source-out"), "source")
        entries = {one.sample_id: cache.file(one.sample_id).read(Entry) for one in originals}
        for model in find_work(results, "memory_loop", None, None, None):
            for rollout in model.rollouts:
                entry = entries[origin[model.name, rollout.sample.sample_id]]
                identity = identify(rollout.files, rollout.sample, None)
                outcomes = entry.current(entry.identity, recipes)
                Cache(OutDir(out), model.name).store(rollout.sample.sample_id, identity, outcomes, recipes)
        wa.score(results, out=out, progress=lambda *_: sys.exit("The entries that were put in the cache do not hold."))
    shutil.rmtree(out / "report", ignore_errors=True)
    table("9,600 rollouts, nothing changed", "Seconds", "Peak GB")
    row("`score`", *timed([*COMMAND, "score", results, "--out", out]))
    for command, label in (("leaderboard", ""), ("audit", ""), ("report", ", from nothing"), ("report", ", again")):
        row(f"`{command}`{label}", *timed([*COMMAND, command, out]))
    row("`score` of six rollouts", *timed([*COMMAND, "score", source, "--out", root / "source-out"]))
    for arguments in ("--help", "metrics"):
        row(f"`{arguments}`", *timed([*COMMAND, arguments]))


PARTS = {part.__name__: part for part in (whole, stages, alone, long, refresh)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["whole", "stages"], help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=Path("wa-eval-bench"), help="where the inputs are rendered")
    parser.add_argument("--rollouts", type=int, default=8)
    parser.add_argument("--seed", type=int, default=500)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.machine()}, {usable_cores()} cores, native bfloat16: {cpu_has_bfloat16()}")
    for part in options.parts:
        PARTS[part](options)
