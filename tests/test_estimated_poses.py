"""Tracks from bare videos, against the poses that rendered them."""

import shutil

import cv2
import numpy as np
import pytest
from support import ALIGNED, CLOSURE, COVISIBLE, GATE, RENDERING, SCENE, decode, details, encode, one, sidecars

import worldatlas_eval as wa
from worldatlas_eval.geometry.cameras import turn_degrees
from worldatlas_eval.readers.sidecars import RolloutFiles

SIZE = {"width": 320, "height": 180, "frames": 121, "fps": 4}


def estimated(video):
    return wa.analyze_memory_rollout(RolloutFiles(str(video), str(video.parent)), estimate_poses=True)


def turn_errors(found, video):
    true = wa.analyze_memory_rollout(video).track.poses
    return np.array([turn_degrees(np.linalg.inv(a) @ b) for a, b in zip(true, found.track.poses, strict=True)])


@pytest.mark.parametrize(
    ("loop", "behaviour"),
    [
        ("yaw_loop_360", "perfect"),
        ("palindrome_loop", "relit"),
        ("dolly_loop", "forgets"),
        ("square_loop", "never_returns"),
    ],
)
def test_the_track_follows_the_true_one(rendered, loop, behaviour):
    video = rendered(loop, behaviour, seed=3, **SIZE)
    found, true = estimated(video), wa.analyze_memory_rollout(video)
    assert found.journey.gate_passed is true.journey.gate_passed
    assert turn_errors(found, video).max() < 4
    centres, true_centres = found.track.poses[:, :3, 3], true.track.poses[:, :3, 3] / true.scene_depth
    assert np.linalg.norm(centres - true_centres, axis=1).max() < 0.02 + 0.3 * np.abs(true_centres).max()
    assert found.track.notes["pose_estimate"]["bridged_frames"] == ([[60, 61]] if behaviour == "forgets" else [])


def test_the_focal_length_is_found_from_a_turn(rendered):
    found = estimated(rendered(behaviour="never_returns", field_of_view_degrees=50, **SIZE))
    assert found.track.notes["pose_estimate"]["field_of_view_degrees"] == pytest.approx(50, abs=1)


def test_a_still_video_gives_a_still_track_whatever_walks_through_it(rendered, tmp_path):
    pictures = decode(rendered(behaviour="frozen", **SIZE))[:60]
    walker = cv2.resize(pictures[0][::-1], (50, 110))
    for number, picture in enumerate(pictures):
        picture[60:170, 4 * number :][:, :50] = walker
    poses = estimated(encode(tmp_path / "a.mp4", pictures, fps=4)).track.poses
    np.testing.assert_allclose(poses, np.tile(np.eye(4), (60, 1, 1)), atol=1e-9)


def test_a_short_loss_is_bridged_and_a_long_one_is_reported(rendered, tmp_path):
    video = rendered("yaw_loop_360", "perfect", seed=3, **SIZE)
    pictures = np.array(decode(video))
    pictures[40:44] = 128
    found = estimated(encode(tmp_path / "short.mp4", pictures, fps=4))
    assert found.track.notes["pose_estimate"]["bridged_frames"] == [[39, 44]]
    assert turn_errors(found, video).max() < 4
    pictures[40:60] = 128
    outcome = one(encode(tmp_path / "long.mp4", pictures, fps=4), GATE, estimate_poses=True)
    assert (outcome.raw, outcome.reason.code, details(outcome)["lost_at_frame"]) == (None, "tracking_lost", 39)
    assert "frame 39" in outcome.reason.message


def test_estimated_scores_are_experimental_cached_and_yield_to_a_sidecar(place, results, out):
    bare = place("bare", "yaw_loop_360", "perfect", seed=3, **SIZE)
    shutil.rmtree(sidecars(bare))
    place("posed", "yaw_loop_360", "perfect", seed=3, **SIZE)
    metrics = [GATE, RENDERING, CLOSURE, SCENE, ALIGNED, COVISIBLE]
    run = wa.score(results, out=out, metrics=metrics, estimate_poses=True)
    (found,), (posed,) = run.records("bare"), run.records("posed")
    assert run.ok and found.estimated_poses and not posed.estimated_poses
    for name in (GATE, RENDERING, CLOSURE, ALIGNED):
        assert (found.metrics[name].status, found.metrics[name].details["pose_source"]) == ("experimental", "estimated")
    assert {found.metrics[name].reason.code for name in (SCENE, COVISIBLE)} == {"missing_depth"}
    assert (posed.metrics[GATE].status, posed.metrics[GATE].details["pose_source"]) == ("official", "worldatlas")
    board = wa.leaderboard(out)
    assert ([row.model for row in board.models], [row.model for row in board.provisional]) == (["posed"], ["bare"])
    assert run.summaries["bare"].gate_rate is None

    (track,) = (out / ".cache" / "inputs" / "pose_estimate").iterdir()
    content = track.read_bytes()
    shutil.rmtree(out / ".cache" / "rollouts")
    track.write_bytes(content[:-9])
    assert wa.score(results / "bare", out=out, metrics=metrics, estimate_poses=True).records() == [found]
    assert track.read_bytes() == content
    assert wa.score(results / "bare", out=out, metrics=[GATE]).problems[0].code == "missing_poses"
