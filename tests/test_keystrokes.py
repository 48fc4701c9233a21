"""WorldAtlas's keystroke metrics, on cases worked by hand."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import EVEN, STRICT, outcomes, raw

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS
from worldatlas_eval.geometry.keystrokes import keystrokes
from worldatlas_eval.readers.commands import pressed

PARTIAL, WALKING, TURNING = "keystroke_partial_action_accuracy", "keystroke_natet", "keystroke_nater"


def measured(labels, x=0, z=0, yaw=0, pitch=0, frames=None, published=True):
    x, z, yaw, pitch = np.broadcast_arrays(x, z, yaw, pitch)
    poses = np.tile(np.eye(4), (len(x), 1, 1))
    poses[:, 0, 3], poses[:, 2, 3] = x, z
    poses[:, :3, :3] = Rotation.from_euler("YX", np.column_stack([yaw, pitch]), degrees=True).as_matrix()
    return keystrokes(poses, np.arange(len(x)) if frames is None else np.array(frames), pressed(labels), 1, published)


def test_accuracies():
    # Found: forward; forward and right; nothing, at 0.05 a second; nothing.
    found = measured(["forward", "forward", "forward", "none"], x=[0, 0, 1, 1, 1], z=[0, 1, 2, 2.05, 2.05])
    assert (found.strict_accuracy(), found.partial_accuracy()) == pytest.approx((2 / 4, (1 + 2 / 3 + 0 + 1) / 4))
    found = measured(["look right", "look up", "look left"], yaw=[0, 7, 7, 2], pitch=[0, 0, 7, 7])
    assert found.strict_accuracy() == pytest.approx(2 / 3)


def test_only_consecutive_frames_count():
    found = measured(["forward", "back", "back", "back"], z=[0, 1, 9, 8], frames=[0, 1, 3, 4])
    assert (len(found.rows), found.strict_accuracy()) == (2, 1)
    assert measured(["forward"] * 4, z=[0, 1, 2], frames=[0, 2, 4]) is None


def test_the_errors():
    # The ideal camera is at 0, 2 and 4, so the errors at the poses are 0, 1 and 0.
    assert measured(["forward"] * 2, z=[0, 1, 4]).trajectory_error(0) == pytest.approx((0.5 / 4, 0))
    assert measured(["forward"] * 2, z=[0, -1, -2]).trajectory_error(0) == pytest.approx((1, 0))
    assert measured(["forward", "none"], z=[0, 0, 0.1]).trajectory_error(0) == pytest.approx((0.025 / 0.5, 1))
    assert measured(["look right"] * 2, yaw=[0, 10, 40]).trajectory_error(1) == pytest.approx((5 / 40, 0))
    assert measured(["look left"] * 2, yaw=[0, 10, 20]).trajectory_error(1) == pytest.approx((1, 0))
    assert measured(["look right"] * 2, yaw=[0, 10, 40]).trajectory_error(0) is None


def test_a_full_turn_is_no_error_under_default():
    turn = {"labels": ["look right"] * 36, "yaw": np.linspace(0, 360, 37)}
    assert measured(**turn).trajectory_error(1)[0] == pytest.approx(0.25)
    assert measured(**turn, published=False).trajectory_error(1)[0] == pytest.approx(0, abs=1e-6)


def test_the_two_configs_agree_where_the_published_rules_are_sound():
    case = {
        "labels": ["forward"] * 20 + ["look left"] * 20,
        "z": np.arange(41).clip(max=25),
        "yaw": -20.0 * (np.arange(41) - 20).clip(0),
    }
    assert measured(**case).strict_accuracy() == measured(**case, published=False).strict_accuracy() == 35 / 40


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_a_perfect_rollout_with_jittery_poses_passes_under_default(rendered, loop):
    found = outcomes(rendered(loop, **EVEN), [STRICT, WALKING, TURNING])
    assert found[STRICT].raw >= 0.85 and found[STRICT].status == "official"
    assert all(
        found[name].raw < 0.2 if found[name].raw is not None else found[name].reason.code == "no_motion"
        for name in (WALKING, TURNING)
    )


def test_the_published_rules_read_a_pan_as_a_step_too(place):
    video = place(position_noise=0, **EVEN)
    # Steps last 9 frames, so intervals 48 to 53 still say right.
    assert raw(video, [STRICT, PARTIAL], config="worldatlas") == pytest.approx({STRICT: 0, PARTIAL: 0.5 * 90 / 96})
    video.with_name(f"{video.stem}_actions.json").write_text(
        json.dumps({"mouse_condition": [[0, 1]] * 48 + [[0, -1]] * 48})
    )
    assert raw(video, [STRICT], config="worldatlas") == {STRICT: 1}


def test_they_stay_out_of_the_memory_score_and_no_gate_zeroes_them(place, results, out):
    place("model", "yaw_loop_180", "never_returns", **EVEN)
    summary = wa.score(results, out=out, metrics=["return_gate", STRICT, TURNING]).summaries["model"]
    assert summary.gate_rate == 0 and summary.metrics[STRICT].task_mean == pytest.approx(0.5, abs=0.03)
    assert summary.metrics[TURNING].mean == pytest.approx(1 - summary.metrics[TURNING].raw_mean)


def test_worldatlass_thresholds_and_a_matrix_game_rollout(place, tmp_path, caplog):
    video = place(position_noise=0, **EVEN)  # it turns 7.5 degrees a second
    rows = {"keyboard_condition": [[0] * 4] * 97, "mouse_condition": [[0, 0.1]] * 48 + [[0, -0.1]] * 49}
    video.with_name(f"{video.stem}_actions.json").write_text(
        json.dumps(rows | {"actions": CAMERA_PATHS["yaw_loop_180"]})
    )
    for block, expected in (
        ("{}", 1),
        ("{rotation_threshold_degrees_per_second: 8, translation_speed_threshold: 0.06}", 0),
        ("{keystroke_looking_degrees: 8}", 0),
        ("{rotation_threshold: 0.5}", 1),
    ):
        (path := tmp_path / "benchmark.yaml").write_text(
            f"benchmark: {{metric_runtime: {{long_horizon_diagnostics: {block}}}}}"
        )
        assert raw(video, [STRICT], config=path) == {STRICT: expected}
    assert [record.args[2] for record in caplog.records] == ["rotation_threshold"]
