"""Metrics, a network, a suite and a source of depth, each added from outside in one file."""

import json
import os
import shutil

import numpy as np
import pytest
from support import GATE, SCENE, cli, decode, encode, lines

FILES = {
    "networks": """
from worldatlas_eval import Network, register

def load(weights, device, dtype):
    import torch

    return lambda batch: [torch.tensor(frame, device=device).float().mean(dim=(0, 1)).cpu().numpy() for frame in batch]

register(Network(name="mean_colour", title="Mean colour", load=load, prepare=lambda frame, settings: frame))
""",
    "metrics": '''
from dataclasses import dataclass
from worldatlas_eval import Score, Settings, metric

@dataclass(frozen=True, kw_only=True)
class RedSettings(Settings):
    red_channel: int = 0

@metric(
    "red_at_end", backend="mean", needs=("video",), settings=RedSettings, networks=("mean_colour",), title="Redness",
    frames=lambda rollout: [(0, rollout.video.frame_count - 1)],
    explain=lambda details, settings: f"Channel {settings.red_channel} of the last frame.",
    panel=lambda page: "<h2>A panel of its own</h2>",
)
def red_at_end(rollout, settings):
    """How red the last frame is."""
    ((_, last),) = rollout.pictures.features("mean_colour", [(0, rollout.video.frame_count - 1)])
    return Score(last[settings.red_channel] / 255)
''',
    "suites": '''
from dataclasses import dataclass
from worldatlas_eval import Score, Settings, Suite, metric, register

@dataclass(frozen=True, kw_only=True)
class LengthSettings(Settings):
    full_length_frames: int = 100

@metric("length_share", suite="length", backend="count", needs=("video",), settings=LengthSettings, experimental=False)
def length_share(rollout, settings):
    """How long the video is."""
    return Score(rollout.video.frame_count / settings.full_length_frames)

register(Suite(name="length", title="Stamina", description="How long models last", headline=("length_share",)))
''',
}


STREAMING = '''
import numpy as np
import worldatlas_eval as wa

def load(weights, device, dtype):
    return lambda batch: [np.float32([frame[..., 1].mean()]) for frame in batch]

wa.register(wa.Network(name="green", title="Green", load=load, prepare=lambda frame, settings: frame, cpu_batch=3))

@wa.metric("greenness", backend="mean", networks=("green",), settings=(), gated=False)
class Greenness(wa.StreamingMetric):
    """How green the video is."""

    total, seen = 0.0, ()

    def update(self, frame):
        self.total += frame.features("green")[0] / 255
        self.seen += (frame.number,)

    def compute(self):
        return wa.Score(self.total / len(self.seen), {"seen": self.seen})
'''
# A wall three units away: its points lie on a cylinder as the camera turns, in a unit that is not the track's.
DEPTH = """
import numpy as np
import worldatlas_eval as wa

def load(weights, device, dtype):
    return lambda batch: [np.full(frame.shape[:2], 3, np.float32) for frame in batch]

wa.register(wa.Network(name="flat", title="Flat", load=load, prepare=lambda frame, settings: frame[::4, ::4]))

def depth(rollout):
    return lambda frames: [own for own, _ in rollout.pictures.features("flat", [(one, one) for one in frames])]

wa.register(wa.Estimator(name="flat_depth", of="depth", make=depth, needs=("video",), networks=("flat",)))
"""
READERS = '''
import worldatlas_eval as wa

def last_revisit(rollout, settings):
    """When the longest revisit comes."""
    return wa.Score(rollout.pair_frames[0][1] / rollout.video.frame_count)

wa.metric("declared", backend="x", needs=("video", "poses"), settings=())(last_revisit)
wa.metric("undeclared", backend="x", needs=("video",), settings=())(last_revisit)
wa.metric("nosy", backend="x", needs=("video",), settings=())(lambda rollout, settings: wa.Score(settings.mse_tau))
wa.metric("greedy", backend="x", needs=("video",))(lambda rollout, _: rollout.pictures.dino_similarity([(0, 1)]))
'''


@pytest.fixture
def run(tmp_path, request):
    files = getattr(request, "param", FILES)
    info = tmp_path / "site" / "outside-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("".join(f"[worldatlas_eval.{kind}]\nx = my_{kind}\n" for kind in files))
    for kind, source in files.items():
        (info.parent / f"my_{kind}.py").write_text(source)
    path = os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))

    def command(*arguments, config="", expected=0):
        (tmp_path / "mine.yaml").write_text(config)
        more = ("--config", tmp_path / "mine.yaml") if config else ()
        done = cli(*arguments, *more, env={"PYTHONPATH": path})
        assert done.returncode == expected, done.stderr
        return done.stdout + done.stderr

    return command


def test_a_metric_with_its_own_setting_network_words_and_panel(run, place, results, out):
    last = decode(place())[-1]
    score = ("score", results, "--out", out, "--metrics", f"{GATE},red_at_end")
    for channel, config in ((0, ""), (2, "settings: {red_channel: 2}")):
        run(*score, config=config)
        (record,) = lines(out / "model" / "scores.jsonl")
        assert record["metrics"]["red_at_end"]["raw"] == pytest.approx(np.mean(last[..., channel]) / 255, abs=1e-4)
    assert "settings.red_channel is 'red'" in run(*score, config="settings: {red_channel: red}", expected=2)
    assert "Redness" in run("leaderboard", out, "--rank-by", "red_at_end")
    run("report", out)
    (page,) = out.glob("report/models/*/memory*.html")
    assert "Channel 2 of the last frame." in page.read_text() and "<h2>A panel of its own</h2>" in page.read_text()
    assert "Mean colour" in run("metrics")


def test_a_suite_is_scored_ranked_audited_and_reported(run, place, results, out):
    place("long"), place("short", frames=21)
    score = ("score", results, "--out", out, "--suite", "length")
    assert "Stamina score" in run(*score)
    assert "Stamina" in run("leaderboard", out)
    board = json.loads((out / "leaderboard.json").read_text())
    assert [(row["model"], row["score"], row["gate_rate"]) for row in board["models"]] == [
        ("long", 0.61, None),
        ("short", 0.21, None),
    ]
    run("audit", out), run("audit", out, "--verify"), run("report", out)
    assert "How long models last" in (out / "report" / "index.html").read_text()

    # Another suite's settings neither rescore it nor part its models.
    assert "Scored 0 rollouts" in run("score", results / "long", *score[2:], config="settings: {voxel_size: 1}")
    run("leaderboard", out)
    assert "own --out" in run("score", results, "--out", out, "--metrics", GATE, expected=2)


@pytest.mark.parametrize("run", [{"metrics": STREAMING}], indirect=True, ids=[""])
def test_a_streaming_metric_with_its_own_network_ranks_bare_video(run, rendered, results, out):
    frames = np.array(decode(rendered()))
    for model, green in (("dull", 0.5), ("lush", 1)):
        (results / model).mkdir(parents=True)
        encode(results / model / "x.mkv", (frames * (1, green, 1)).astype(np.uint8), "ffv1", "bgr0")
    printed = run("score", results, "--out", out, "--metrics", "greenness")
    result = lines(out / "lush" / "scores.jsonl")[0]["metrics"]["greenness"]
    assert result["raw"] == pytest.approx(frames[..., 1].mean() / 255, abs=1e-4)
    assert result["details"]["seen"] == list(range(len(frames)))
    assert printed.index("lush") < printed.index("dull")


@pytest.mark.parametrize("run", [{"inputs": DEPTH}], indirect=True, ids=[""])
def test_a_source_of_depth_gives_a_bare_video_scene_f1(run, rendered, place, results, out):
    (results / "bare").mkdir(parents=True)
    shutil.copy(rendered(), results / "bare")
    place("measured")
    score = ("score", results, "--out", out, "--metrics", SCENE, "--estimate-poses")
    run(*score, config="settings: {estimators: [flat_depth]}")
    bare, measured = (lines(out / model / "scores.jsonl")[0]["metrics"][SCENE] for model in ("bare", "measured"))
    assert (bare["status"], measured["status"]) == ("experimental", "official")
    assert bare["raw"] > 0.5 and bare["details"]["distance_threshold"] < 0.1
    assert "revision.estimator.flat_depth" in json.loads((out / "bare" / "summary.json").read_text())["protocol"]
    assert "Did you mean 'flat_depth'" in run(*score, config="settings: {estimators: [flat]}", expected=2)


@pytest.mark.parametrize("run", [{"metrics": READERS}], indirect=True, ids=[""])
def test_what_a_metric_reads_is_in_its_cache_key_or_is_refused(run, place, results, out):
    place()
    score = ("score", results, "--out", out, "--metrics", "declared,undeclared,nosy,greedy")
    found = []
    for config in ("", "settings: {min_gap_seconds: 40}"):
        run(*score, config=config, expected=1)
        found.append(lines(out / "model" / "scores.jsonl")[0]["metrics"])
    assert found[1]["declared"]["raw"] > 0.75 > found[0]["declared"]["raw"]
    messages = {name: found[0][name]["reason"]["message"] for name in ("undeclared", "nosy", "greedy")}
    assert "Add 'poses' to its `needs`" in messages["undeclared"]
    assert "'mse_tau'" in messages["nosy"] and "not in its `networks`" in messages["greedy"]
