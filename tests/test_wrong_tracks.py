"""A track that is not its video's gives a reason and no score. One that is merely noisy is scored for the model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp
from support import (
    CLOSURE,
    GATE,
    QUICK,
    RECALL,
    cli,
    decode,
    details,
    encode,
    keep_rows,
    one,
    outcomes,
    raw,
    rewrite,
    settings,
    sidecars,
)

from worldatlas_eval.geometry.tracks import find_jumps, poses_at, without_jumps
from worldatlas_eval.readers.track import Track
from worldatlas_eval.suites.memory_loop.journey import trace_journey
from worldatlas_eval.synthetic import Rollout
from worldatlas_eval.synthetic.behaviours import estimated_poses, true_poses

pytestmark = pytest.mark.usefixtures("track_test_remembers")
POSES, DEPTH, INTRINSICS = "poses_c2w.npy", "depth_metric.npy", "intrinsics.npy"
WRONG = {
    "inverted": (POSES, np.linalg.inv, "world-to-camera"),
    "opengl": (POSES, lambda poses: poses @ np.diag([1, -1, -1, 1]), "OpenGL's axes"),
    "another rate": (POSES, lambda poses: poses[np.arange(61) // 2], "another frame rate"),
    "a late start": (POSES, lambda poses: poses[np.minimum(np.arange(61) + 4, 60)], "a late start, at frame 4"),
    "half size": (INTRINSICS, lambda cameras: np.diag([0.5, 0.5, 1]) @ cameras, "0.5 times this size"),
    "long focal": (
        INTRINSICS,
        lambda cameras: cameras * [[10, 1, 1], [1, 10, 1], [1, 1, 1]],
        "focal length is too long",
    ),
    "millimetres": (DEPTH, lambda depth: 1000 * depth, "another unit"),
    "disparity": (DEPTH, lambda depth: 1 / depth, "like disparity"),
}


@pytest.mark.parametrize("name", WRONG)
def test_the_reason_names_the_cause_and_recall_uses_the_video(place, name):
    file, change, cause = WRONG[name]
    video = place(loop="square_loop")
    rewrite(sidecars(video) / file, change)
    found = outcomes(video, [*QUICK, RECALL])
    recall = found.pop(RECALL)
    assert recall.raw > 0.9 and details(recall)["pose_source"] == "estimated"
    for outcome in found.values():
        assert outcome.reason.code == "invalid_input" and cause in outcome.reason.message
        assert details(outcome)["gate_passed"] is None

    published = one(video, GATE, config="worldatlas")
    assert published.status == "official" and details(published)["track_test"]["agrees"] is False
    assert cause in details(published)["warnings"][0]


@pytest.mark.parametrize("behaviour", ["frozen", "never_returns"])
@pytest.mark.parametrize("loop", ["yaw_loop_180", "dolly_loop"])
def test_the_commanded_path_is_no_track(place, loop, behaviour):
    video = place(loop=loop, behaviour=behaviour)
    np.save(sidecars(video) / POSES, true_poses(Rollout(loop, frames=61)))
    assert raw(video, [*QUICK, RECALL]) == dict.fromkeys(QUICK) | {RECALL: 0}


@pytest.mark.parametrize(("loop", "seed"), [("yaw_loop_180", 0), ("palindrome_loop", 735)])
def test_a_brief_late_start_shows_at_the_turning_point(place, loop, seed):
    video = place(loop=loop, seed=seed, frames=241, fps=4)
    keep_rows(video, np.s_[3:])
    np.save(sidecars(video) / "frame_indices.npy", np.arange(238))
    assert "a late start, at frame 3" in one(video, CLOSURE).reason.message


@pytest.mark.parametrize("size", [0.8, 1.2])
def test_intrinsics_of_a_nearby_size_show_on_a_steady_turn(place, size):
    video = place(loop="yaw_loop_360", frames=145, fps=15)
    rewrite(sidecars(video) / INTRINSICS, lambda cameras: np.diag([size, size, 1]) @ cameras)
    assert f"{size} times this size" in one(video, CLOSURE).reason.message


@pytest.mark.parametrize("doubled", [False, True])
def test_a_track_from_a_copy_at_a_nearby_rate_is_refused(place, doubled):
    video = place(loop="yaw_loop_360", frames=145, fps=15)
    times, poses = np.arange(181) * 0.8, np.load(sidecars(video) / POSES)
    keep_rows(video, times.round().astype(int))
    np.save(sidecars(video) / "frame_indices.npy", np.arange(181))
    np.save(sidecars(video) / POSES, poses_at(times.round() if doubled else times, np.arange(145), poses))
    assert "another frame rate, 0.8 frames apart" in one(video, GATE).reason.message


def test_a_blank_video_earns_nothing_from_a_track(place):
    video = place(loop="dolly_loop")
    encode(video, [np.full_like(picture, 120) for picture in decode(video)], fps=1)
    assert raw(video, [*QUICK, RECALL]) == dict.fromkeys(QUICK) | {RECALL: 0}
    assert "blank" in one(video, GATE).reason.message


@pytest.mark.parametrize("rows", [np.s_[:221], np.s_[20:]])
@pytest.mark.parametrize("loop", ["yaw_loop_360", "square_loop"])
def test_a_track_that_misses_only_the_return_fails_no_gate(place, loop, rows):
    video = place(loop=loop, frames=241, fps=4)
    keep_rows(video, rows)
    found = outcomes(video, [GATE, CLOSURE, RECALL])
    assert found[RECALL].raw > 0.9
    for name in (GATE, CLOSURE):
        assert found[name].reason.code == "short_track" and "on its way back" in found[name].reason.message
    assert one(video, GATE, config="worldatlas").status == "official"


def test_a_made_up_dash_back_is_tested_however_brief(place):
    video = place(behaviour="never_returns", frames=241, fps=4)
    pictures = decode(video)
    encode(video, pictures[:240] + pictures[:1], fps=4)
    rewrite(sidecars(video) / POSES, lambda poses: poses[[*range(226), *range(225, -1, -16)]][:241])
    assert not one(video, GATE).raw


def test_a_last_frame_copied_from_the_first_is_no_return(place):
    video = place(behaviour="never_returns")
    pictures = decode(video)
    encode(video, pictures[:60] + pictures[:1], fps=1)
    for name in (POSES, DEPTH):
        rewrite(sidecars(video) / name, lambda rows: rows[[*range(60), 0]])
    found = outcomes(video, [GATE, RECALL])
    assert (found[GATE].raw, found[RECALL].raw, details(found[GATE])["jump_cuts"]) == (0, 0, [60])
    assert one(video, GATE, config="worldatlas").raw == 1


@pytest.mark.parametrize("length", [3, 8])
def test_a_cut_to_the_start_played_backwards_is_no_return(place, length):
    video = place(loop="palindrome_loop", behaviour="never_returns", frames=161, fps=16)
    rows, pictures = [*range(81), *reversed(range(length))], decode(video)
    encode(video, [pictures[row] for row in rows], fps=16)
    keep_rows(video, rows)
    np.save(sidecars(video) / "frame_indices.npy", np.arange(len(rows)))
    assert raw(video, [GATE, RECALL]) == {GATE: 0, RECALL: 0}


def test_check_runs_the_same_test(place, results):
    rewrite(sidecars(place(loop="square_loop")) / POSES, np.linalg.inv)
    done = cli("check", results)
    assert done.returncode == 1 and "world-to-camera" in done.stdout


def test_without_intrinsics_or_depth_a_track_is_still_tested(place):
    video = place(loop="square_loop")
    for name in (INTRINSICS, DEPTH):
        (sidecars(video) / name).unlink()
    assert one(video, RECALL).raw > 0.95 and details(one(video, RECALL))["pose_source"] == "worldatlas"
    rewrite(sidecars(video) / POSES, np.linalg.inv)
    assert "world-to-camera" in one(video, GATE).reason.message


@pytest.mark.parametrize("loop", ["yaw_loop_180", "palindrome_loop"])
def test_closure_measures_the_model_and_not_the_tracks_error(rendered, loop):
    noise = {"position_noise": 0.02, "rotation_noise_degrees": 0.3, "drift_degrees": 2}
    noisy = one(rendered(loop, **noise), CLOSURE)
    assert noisy.raw > one(rendered(loop), CLOSURE).raw - 0.1
    assert np.mean([pair["uncorrected_score"] for pair in details(noisy)["per_pair"]]) < noisy.raw - 0.3
    assert one(rendered(loop, "forgets", **noise), CLOSURE).raw < 0.05


def test_closures_correction_is_bounded(rendered):
    video = rendered(drift_degrees=4)
    assert one(video, CLOSURE).raw > 0.8 > 0.3 > one(video, CLOSURE, closure_max_rotation_degrees=1).raw


@pytest.mark.parametrize("behaviour", ["perfect", "fades", "forgets"])
def test_closures_quick_look_gives_the_score_of_the_full_frames(rendered, behaviour):
    video = rendered(behaviour=behaviour, width=640, height=360, frames=21, depth_shrink=8)
    quick = one(video, CLOSURE)
    assert quick.raw == pytest.approx(one(video, CLOSURE, closure_quick_side=None).raw, abs=0.01)
    assert behaviour == "fades" or any(pair["quick"] for pair in details(quick)["per_pair"])


def test_a_slow_camera_that_comes_back_a_little_aside_passes_the_gate():
    poses, rows = estimated_poses(Rollout("dolly_loop")), np.arange(481)
    poses[241:, 0, 3] += np.minimum(np.arange(240) / 40, 1) * 0.15
    track = Track(poses, rows, "test", rows, 481)
    assert trace_journey(track, 481, 8, 4, settings(accept_slow_returns=False)).gate_passed is False
    journey = trace_journey(track, 481, 8, 4, settings())
    # Each revisit is paired with the pose that was as far along on the way out.
    assert journey.gate_passed and all(abs(pair.first + pair.revisit - 480) <= 12 for pair in journey.strict_pairs)


@given(st.integers(0, 1000))
def test_poses_between_rows_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    frames, turns, poses = (
        np.cumsum(rng.integers(1, 9, 5)),
        Rotation.from_rotvec(rng.normal(0, 0.5, (5, 3))),
        np.tile(np.eye(4), (5, 1, 1)),
    )
    poses[:, :3, :3] = turns.as_matrix()
    wanted = rng.uniform(frames[0], frames[-1], 7)
    np.testing.assert_allclose(
        poses_at(wanted, frames, poses)[:, :3, :3], Slerp(frames, turns)(wanted).as_matrix(), atol=1e-7
    )


@given(st.integers(1, 59))
def test_one_stray_pose_is_taken_out_and_leaves_the_rest(row):
    poses = true_poses(Rollout("square_loop", frames=61))
    stray = poses.copy()
    stray[row, :3, 3] += 5
    joined = without_jumps(stray, find_jumps(np.arange(61), stray, 2, 0.15))
    steps, true_steps = (np.linalg.inv(track[:-1]) @ track[1:] for track in (joined, poses))
    true_steps[row - 1 : row + 1] = np.eye(4)
    np.testing.assert_allclose(steps, true_steps, atol=1e-9)
