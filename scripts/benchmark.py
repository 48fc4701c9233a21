"""Times wa-eval on rendered full-size rollouts. Needs the `dev` extra.

Each part prints a Markdown table. The inputs take 3 GB for each rollout, and are kept for the next run.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import av
import numpy as np
import psutil
from msgspec.structs import replace

import worldatlas_eval as wa
from worldatlas_eval.core.hardware import cpu_has_bfloat16, usable_cores
from worldatlas_eval.core.likeness import SKETCH_FRAMES
from worldatlas_eval.core.registry import metrics_of, uses_poses
from worldatlas_eval.rollout.outcome import facts_of
from worldatlas_eval.synthetic import Rollout, render_all

CLOSED_LOOP = ",".join(
    name for name, metric in wa.all_metrics().items() if uses_poses(name) and not metric.experimental
)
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


def published(options):
    """The `worldatlas` config without the texture term."""
    path = options.folder / "published.yaml"
    path.write_text("extends: worldatlas\nsettings: {texture_model: null}\n")
    return path


def whole(options):
    results, out, six = full_size(options), options.folder / "out", ("--metrics", CLOSED_LOOP)
    table("Run", "Seconds", "Peak GB")
    row("Six, `default`", *score(results, out / "default", *six))
    row("Six, `worldatlas` without texture", *score(results, out / "published", *six, "--config", published(options)))
    row("Every metric, `default`", *score(results, out / "all"))
    call = "import sys, worldatlas_eval as wa; wa.score(sys.argv[1], out=sys.argv[2], metrics=sys.argv[3], cache=False)"
    row("Six, `default`, Python API", *timed([sys.executable, "-c", call, results, out / "api", CLOSED_LOOP]))
    row("Six, `default`, `--precision fp32`", *score(results, out / "fp32", *six, "--precision", "fp32"))


def parity(options):
    """The published rules against the plain reference scorer."""
    results, out = full_size(options), options.folder / "out" / "published"
    with (options.folder / "reference.jsonl").open("w+") as lines:
        command = [sys.executable, Path(__file__).with_name("reference_scorer.py"), results, "--config", "worldatlas"]
        baseline = timed(command, lines)
        lines.seek(0)
        expected = [json.loads(line) for line in lines]
    table("Run", "Seconds", "Peak GB")
    row("Reference scorer", *baseline)
    row("wa-eval", *score(results, out, "--metrics", CLOSED_LOOP, "--config", published(options)))
    table("Metric", "Largest difference")
    for name, largest in differences(expected, wa.read_scores(out / results.name)).items():
        row(f"`{name}`", f"{largest:.1e}")


def alone(options):
    """On one full-size rollout, on a short clip, and on any --videos."""
    clip = rendered(options.folder / "clip", [Rollout("yaw_loop_180", "perfect", options.seed, 832, 480, 81, 16)])
    inputs, out = [full_size(options), clip, *options.videos], options.folder / "out" / "alone"
    table("Seconds", "60 s at 1280 x 704", "5 s at 832 x 480", *(folder.name for folder in options.videos))
    for name in metrics_of("memory_loop"):
        row(f"`{name}`", *(score(folder, out, "--metrics", name, "--limit", 1)[0] for folder in inputs))
    row("Every metric", *(score(folder, out, "--limit", 1)[0] for folder in inputs))
    row(
        "`check`, for each rollout",
        *(timed([*COMMAND, "check", folder])[0] / len(list(folder.glob("*.mp4"))) for folder in inputs),
    )


def long(options):
    """A bare video, and the same played over and over."""
    source = sorted(full_size(options).glob("*palindrome*.mp4"))[-1]
    table("Bare, 832 x 480 at 24 fps", "Seconds", "Peak GB")
    for minutes in (1, 10):
        (folder := options.folder / f"bare-{minutes}").mkdir(exist_ok=True)
        repeat(source, folder / "loop.mp4", minutes)
        row(f"Recall, {minutes} min", *score(folder, options.folder / "out" / "long", "--metrics", "recall"))


def repeat(source, target, times):
    with av.open(str(target), "w") as new:
        for lap in range(times):
            with av.open(str(source)) as old:
                stream = new.streams[0] if lap else new.add_stream_from_template(old.streams.video[0])
                for packet in (packet for packet in old.demux(video=0) if packet.size):
                    offset = lap * old.streams.video[0].duration
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    new.mux(packet)


def with_own_sketch(outcomes, digest):
    """The outcomes of a video whose pictures no other has. `digest` is its SHA-256."""
    facts, rng = facts_of(outcomes), np.random.default_rng(int(digest, 16))
    frames = np.frombuffer(facts.sketch, np.uint8).reshape(SKETCH_FRAMES, -1)
    changed = frames + rng.normal(0, 20, (SKETCH_FRAMES, 1)) + rng.normal(0, 20, frames.shape)
    facts = replace(facts, sketch=changed.clip(0, 255).astype(np.uint8).tobytes())
    return {name: replace(outcome, video=facts) for name, outcome in outcomes.items()}


def refresh(options):
    """20 models x 480 rollouts. Six are scored, and the rest are entered in the cache with their scores.

    Sidecars are hard links. Each sample's video gets a few bytes and a sketch of its own, or it would be a copy.
    """
    from worldatlas_eval.core.outdir import OutDir
    from worldatlas_eval.rollout.identity import identify
    from worldatlas_eval.run.cache import Cache, Entry
    from worldatlas_eval.run.cache_keys import CacheKeys
    from worldatlas_eval.run.plan import Inputs, find_work

    root = options.folder / "refresh"
    originals = [Rollout(LOOPS[n % 3], BEHAVIOURS[n % 4], n) for n in range(6)]
    source, results, out = rendered(root / "source", originals), root / "results", root / "out"
    origin = {}
    for model, number in ((model, number) for model in range(20) for number in range(480)):
        one = originals[number % 3 + 3 * (number % 23 < model)]
        folder, stem = results / f"model-{model:02d}", f"memory-{one.loop}-pool_{number:03d}"
        origin[folder.name, stem] = one.sample_id
        if not (sidecars := folder / "annotations_vipe" / f"{stem}_vipe_ann").exists():
            sidecars.mkdir(parents=True)
            if not (video := root / f"{one.sample_id}-{number}.mp4").exists():
                video.write_bytes((source / f"{one.sample_id}.mp4").read_bytes() + b"\0\0\0\x0cfree%04d" % number)
            (folder / f"{stem}.mp4").hardlink_to(video)
            for file in (source / "annotations_vipe" / f"{one.sample_id}_vipe_ann").iterdir():
                (sidecars / file.name).hardlink_to(file)
    if not out.exists():
        wa.score(source, out=root / "source-out")  # after linking, which changes the files' stamps
        all_keys = CacheKeys(wa.load_config(), "auto", OutDir(out))
        cache = Cache(OutDir(root / "source-out"), "source")
        entries = {one.sample_id: cache.file(one.sample_id).read(Entry) for one in originals}
        for model in find_work(results, Inputs()).models:
            for rollout in model.rollouts:
                entry = entries[origin[model.name, rollout.sample.sample_id]]
                identity = identify(rollout.files, rollout.sample, None)
                keys = all_keys.of(rollout.files).metrics
                outcomes = with_own_sketch(entry.current(entry.identity, keys), identity.states["video"].digest)
                Cache(OutDir(out), model.name).store(rollout.sample.sample_id, identity, outcomes, keys)
    wa.score(results, out=out, progress=lambda *_: sys.exit(f"The cache is stale. Delete {out}."))
    shutil.rmtree(out / "report", ignore_errors=True)
    table("9,600 rollouts, nothing changed", "Seconds", "Peak GB")
    row("`score`", *timed([*COMMAND, "score", results, "--out", out]))
    for command, label in (("leaderboard", ""), ("audit", ""), ("report", ", from nothing"), ("report", ", again")):
        row(f"`{command}`{label}", *timed([*COMMAND, command, out]))
    row("`compare`, one against 19", *timed([*COMMAND, "compare", *sorted(os.listdir(results)), "--out", out]))
    row("`export`", *timed([*COMMAND, "export", out]))
    row("`export --figures`", *timed([*COMMAND, "export", out, "--figures"]))
    row("`score` of six rollouts", *timed([*COMMAND, "score", source, "--out", root / "source-out"]))
    for arguments in ("--help", "metrics"):
        row(f"`{arguments}`", *timed([*COMMAND, arguments]))


def reference(options):
    """The reference suite on one rollout of each shape. Its ground truth is the same room, remembered."""
    table("Reference suite, seconds (peak GB)", "60 s at 1280 x 704", "5 s at 832 x 480")
    folders = []
    for number, shape in enumerate((SHAPES[0], (832, 480, 81, 16))):
        rollouts = {
            name: Rollout("yaw_loop_180", name, options.seed, *shape, depth_shrink=8) for name in ("forgets", "perfect")
        }
        folders.append(
            [rendered(options.folder / f"reference-{number}" / name, [one]) for name, one in rollouts.items()]
        )
    weights = options.folder / "lpips.yaml"
    weights.write_text(f"settings: {{lpips_weights: {json.dumps(str(generated_alexnet(options.folder)))}}}")
    for metrics in ("psnr", "ssim", "dino", "aligned", "lpips", "psnr_revisits", None):
        more = ("--suite", "reference", "--config", weights, *(("--metrics", metrics) if metrics else ()))
        times = (
            score(made, options.folder / "out" / "reference", "--reference", truth, *more) for made, truth in folders
        )
        row(f"`{metrics}`" if metrics else "All ten", *(f"{seconds:.1f} ({peak:.2f})" for seconds, peak in times))


def generated_alexnet(folder):
    """Random weights cost the same as the real ones."""
    script = "import sys, torch, torchvision; torch.save(torchvision.models.alexnet().state_dict(), sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, path := folder.absolute() / "alexnet.pth"], check=True)
    return path


def scorer(options):
    """A second `Scorer.score` call, against the same rollout from files."""
    table("Seconds", "`Scorer.score`", "`wa-eval score`")
    for label, shape in (("5 s at 832 x 480", (832, 480, 81, 16)), ("60 s at 832 x 480", (832, 480, 961, 16))):
        one = Rollout("yaw_loop_180", "fades", options.seed, *shape, depth_shrink=2)
        folder = rendered(options.folder / f"scorer-{one.frames}", [one])
        with av.open(str(folder / f"{one.sample_id}.mp4")) as container:
            frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
        sidecars = folder / "annotations_vipe" / f"{one.sample_id}_vipe_ann"
        arrays = [np.load(sidecars / f"{name}.npy") for name in ("poses_c2w", "intrinsics", "depth_metric")]
        for metrics in ("recall", None):
            in_memory = wa.Scorer(metrics)
            for _ in range(2):
                started = time.perf_counter()
                in_memory.score(frames, one.fps, *arrays, sample_id=one.sample_id)
            seconds, more = time.perf_counter() - started, ("--metrics", metrics) if metrics else ()
            row(
                f"{label}, {metrics or 'every metric'}",
                seconds,
                score(folder, options.folder / "out" / "scorer", *more)[0],
            )


PARTS = {part.__name__: part for part in (whole, parity, alone, long, refresh, reference, scorer)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["whole"], help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=Path("wa-eval-bench"), help="where the inputs are rendered")
    parser.add_argument("--videos", type=Path, nargs="*", default=[], help="more folders of rollouts for `alone`")
    parser.add_argument("--rollouts", type=int, default=8)
    parser.add_argument("--seed", type=int, default=500)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.machine()}, {usable_cores()} cores, native bfloat16: {cpu_has_bfloat16()}")
    for part in options.parts:
        PARTS[part](options)
