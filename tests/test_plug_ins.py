"""A metric, a network and a suite, each added from outside in one file."""

import json

import numpy as np
import pytest
from support import GATE, cli, decode, lines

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


@pytest.fixture
def run(tmp_path):
    info = tmp_path / "site" / "outside-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("".join(f"[worldatlas_eval.{kind}]\nx = my_{kind}\n" for kind in FILES))
    for kind, source in FILES.items():
        (info.parent / f"my_{kind}.py").write_text(source)

    def command(*arguments, config="", expected=0):
        (tmp_path / "mine.yaml").write_text(config)
        more = ("--config", tmp_path / "mine.yaml") if config else ()
        done = cli(*arguments, *more, env={"PYTHONPATH": str(info.parent)})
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
