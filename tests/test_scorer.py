"""Scoring arrays in the caller's process."""

import random
import re
import threading
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
import torch
from PIL import Image
from support import FIDELITY, FOLLOWING, GATE, QUICK, RECALL, RENDERING, decode, sidecars

import worldatlas_eval as wa
from worldatlas_eval.scorer.arrays import Frames
from worldatlas_eval.synthetic.behaviours import Rollout, true_poses

pytestmark = pytest.mark.usefixtures("track_test_remembers")
PICTURES = np.random.default_rng(0).integers(256, size=(5, 8, 10, 3), dtype=np.uint8)
FLOATS = torch.from_numpy(PICTURES) / 255


def arrays_of(video):
    return [np.load(sidecars(video) / f"{name}.npy") for name in ("poses_c2w", "intrinsics", "depth_metric")]


def test_it_gives_the_record_that_files_would(place, results, out):
    video, metrics = place("model", "dolly_loop", "fades"), [*QUICK, RECALL, FOLLOWING]
    frames = decode(video)
    video.unlink(), (sidecars(video) / "depth_valid_mask.npz").unlink(), video.with_suffix("").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(video.with_suffix("") / f"{number}.png", compress_level=1)
    run, scorer = wa.score(results, out=out, metrics=metrics, fps=1), wa.Scorer(metrics)
    found = scorer.score(frames, 1, *map(torch.from_numpy, arrays_of(video)), sample_id=video.stem)
    expected = msgspec.json.encode(
        msgspec.structs.replace(run.records()[0], prediction_path=None, prediction_sha256=None)
    )
    assert msgspec.json.encode(found) == expected.replace(b'"worldatlas"', b'"loose"')
    assert list(found.as_dict()) == list(found.metrics) and scorer.summary().metrics == run.summaries["model"].metrics


@pytest.mark.parametrize(
    "given",
    [
        list(PICTURES),
        [Image.fromarray(picture) for picture in PICTURES],
        PICTURES / 255,
        FLOATS.permute(0, 3, 1, 2).requires_grad_(),
        FLOATS.permute(3, 0, 1, 2)[None].half(),
        list(FLOATS.permute(0, 3, 1, 2)),
    ],
)
def test_frames_in_any_usual_form(given):
    np.testing.assert_array_equal(list(Frames(given, "frames")), PICTURES)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (FLOATS.bfloat16() * 2 - 1, r"\(frames \+ 1\) / 2"),
        (FLOATS * 255, "frames / 255"),
        (FLOATS.round().byte(), "multiply by 255"),
        (FLOATS / 0, "NaN or infinite"),
        (PICTURES.astype(int), "Give uint8"),
        (np.stack([PICTURES] * 2), "score_batch"),
        (np.zeros((3, 3, 8, 8)), "channels last"),
        (PICTURES[0], "Give RGB frames"),
    ],
)
def test_ambiguous_frames_are_an_error_that_says_what_to_do(given, words):
    with pytest.raises(wa.UsageError, match=words):
        wa.Scorer([GATE]).score(given, fps=8)


def test_commands_references_and_wrong_tracks(rendered):
    video, scorer = rendered(), wa.Scorer([GATE, RECALL, FOLLOWING])
    frames, wrong = decode(video), true_poses(Rollout("dolly_loop", frames=61))
    assert scorer.score(frames, 1, commanded_poses=wrong).verdict == "disobeyed"
    assert scorer.score(decode(rendered(behaviour="forgets")), 1, reference=frames).verdict == "forgot"
    found = scorer.score(frames, 1, wrong)
    assert found.metrics[GATE].reason.code == "invalid_input" and list(found.as_dict()) == [RECALL]
    assert scorer.summary().verdicts == {"remembered": 1, "forgot": 1, "disobeyed": 1}
    assert wa.Scorer("psnr").score(frames, 1, reference=frames).as_dict() == {"reference_psnr": 100}


def test_it_leaves_the_process_as_it_was(rendered, dino_weights, tmp_path, monkeypatch):
    def state():
        flags = (torch.is_grad_enabled(), torch.backends.cuda.matmul.allow_tf32, torch.get_default_dtype())
        randomness = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
        return torch.get_num_threads(), cv2.getNumThreads(), set(threading.enumerate()), flags, randomness

    video = rendered()
    frames, before = decode(video), torch.get_num_threads()
    (tmp_path / "c.yaml").write_text("settings: {max_scored_pairs: 2}")
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(3)
    expected = state()
    scorer = wa.Scorer([FIDELITY, RENDERING], "c.yaml", torch.device("cpu"))
    monkeypatch.setattr("worldatlas_eval.networks.device.Device.load", None)  # the networks are loaded once
    with torch.autocast("cpu"):
        found = [scorer.score(frames, 1, arrays_of(video)[0]).as_dict() for _ in range(2)]
    after = state()
    torch.set_num_threads(before)
    assert after == expected and [path.name for path in tmp_path.iterdir()] == ["c.yaml"]
    assert found[0] == found[1] and found[0][FIDELITY] > 0.95


def test_missing_weights_stop_it_at_the_start(tmp_path):
    with pytest.raises(wa.UsageError, match="there is no file"):
        wa.Scorer([FIDELITY], dino_weights=tmp_path / "absent")


def test_the_documented_validation_loop_runs(rendered):
    page = (Path(__file__).parents[1] / "docs" / "training.md").read_text()
    logged, names = [], {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)

    def generate(image, poses):
        return torch.from_numpy(np.stack(decode(rendered(behaviour=image)))).permute(0, 3, 1, 2) / 127.5 - 1

    path = true_poses(Rollout(frames=61))
    for step, behaviour in ((100, "forgets"), (200, "perfect")):
        names["validate"](
            generate, [("room", behaviour, path)], lambda scores, step: logged.append(scores), step, fps=1
        )
    assert logged[0][RECALL] < 0.15 and min(logged[1][RECALL], logged[0][FOLLOWING]) > 0.9
