"""What many tests share."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from fractions import Fraction
from functools import cache

import av
import av.filter
import numpy as np

import worldatlas_eval as wa
from worldatlas_eval.rollout.outcome import Request
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run.evaluate import evaluate

TINY = {"width": 256, "height": 144, "frames": 61, "fps": 1}
# Every loop's steps get a whole number of these frames.
EVEN = {"frames": 97, "fps": 2}
FOLLOWING, STRICT = "camera_following", "keystroke_strict_action_accuracy"
GATE, FIDELITY, SCENE = "memory_return_gate", "memory_revisit_fidelity", "memory_scene_f1"
CLOSURE, RENDERING, HALF_LIFE = "memory_geometric_closure", "memory_rendering_recovery", "memory_half_life"
CONSISTENCY, PROBE = "memory_revisit_consistency", "scene_memory_f1"
ALIGNED, COVISIBLE, RECALL = "memory_aligned_fidelity", "memory_covisible_f1", "memory_recall"
# One metric for each kind of input, none of which needs a network.
QUICK = (GATE, SCENE, CLOSURE, RENDERING)
COMMAND = [sys.executable, "-m", "worldatlas_eval"]


def settings(config="default", **changes):
    loaded = _shipped(config) if config in ("default", "worldatlas") else wa.load_config(config)
    return dataclasses.replace(loaded.settings, **changes)


@cache
def _shipped(config):
    return wa.load_config(config)


def outcomes(video, metrics=QUICK, *, config="default", resources=None, estimate_poses=False, sample=None, **changes):
    """Scores in this process, as a worker would."""
    found = wa.analyze_memory_rollout(video, settings(config, **changes), sample=sample, estimate_poses=estimate_poses)
    request = Request(found.files, found.sample, found.settings, tuple(metrics))
    return evaluate(request, resources or Resources("cpu"))


def raw(video, metrics=QUICK, **options):
    return {name: outcome.raw for name, outcome in outcomes(video, metrics, **options).items()}


def one(video, metric, **options):
    return outcomes(video, [metric], **options)[metric]


def details(outcome):
    return json.loads(outcome.details)


def sidecars(video):
    return video.parent / "annotations_vipe" / f"{video.stem}_vipe_ann"


def rewrite(path, change):
    np.save(path, change(np.load(path)))


def cli(*arguments, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=240, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def lines(path):
    return [json.loads(line, parse_constant=_not_json) for line in path.read_text().splitlines()]


def _not_json(word):
    raise AssertionError(f"{word} is not strict JSON")


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def encode(path, pictures, codec="libx264", pixels="yuv420p", options=None, *, times=None, muxer=None, **more):
    """`prepare(container)` runs before the video stream is added, and `adjust(stream)` after."""
    with av.open(str(path), "w", options=muxer or {}) as container:
        finish = more.get("prepare", lambda container: None)(container)
        stream = container.add_stream(codec, rate=more.get("fps", 10), options=options or {})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        more.get("adjust", lambda stream: None)(stream)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(
                format=pixels, **more.get("colour", {})
            )
            if times is not None:
                frame.pts, frame.time_base = int(times[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if finish:
            finish()
    return path


def decode(path):
    """Through FFmpeg's own filter, which heeds a video's colour tags under every PyAV."""
    pictures, graphs = [], {}
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            kind = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
            kind += f":colorspace={frame.colorspace}:range={frame.color_range}"
            if kind not in graphs:
                graph = graphs[kind] = av.filter.Graph()
                steps = [("buffer", kind), ("scale", "flags=bicubic"), ("format", "rgb24"), ("buffersink",)]
                graph.link_nodes(*(graph.add(*step) for step in steps)).configure()
            graphs[kind].push(frame)
            pictures.append(graphs[kind].pull().to_ndarray())
    return pictures


def keep_rows(video, rows):
    for name in ("poses_c2w.npy", "intrinsics.npy", "depth_metric.npy", "frame_indices.npy"):
        rewrite(sidecars(video) / name, lambda array: array[rows])
    (sidecars(video) / "depth_valid_mask.npz").unlink()
