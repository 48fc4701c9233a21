"""Each tool's command file says what its tool means by it, and what the operator states comes first."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import settings

from worldatlas_eval.core.errors import NotApplicable, UsageError
from worldatlas_eval.core.loops import CAMERA_PATHS, completed
from worldatlas_eval.core.manifest import load_manifest
from worldatlas_eval.core.sample import DIALECT_NAMES, Sample
from worldatlas_eval.geometry.commands import KEYS, poses_of
from worldatlas_eval.readers.commands import Commands, path_velocities
from worldatlas_eval.readers.labels import DIALECTS
from worldatlas_eval.readers.sidecars import Places, SidecarFinder
from worldatlas_eval.synthetic.behaviours import Rollout, true_poses

TURN_AND_BACK = [("look_right", 48), ("look_left", 48)]


@pytest.fixture
def told(tmp_path):
    """The commands of a video beside these files. Names may lead to ../commands, the operator's folder."""

    def read(files, frames=97, stem="x", reference=None, row=None, **changes):
        for folder in ("model", "commands"):
            (tmp_path / folder).mkdir(exist_ok=True)
        for name, content in files.items():
            (path := tmp_path / "model" / name).parent.mkdir(exist_ok=True)
            if isinstance(content, np.ndarray):
                np.save(path, content)
            else:
                path.write_text(content if name.endswith(".txt") else json.dumps(content))
        sample = completed(Sample(sample_id=stem, **row or {}))
        finder = SidecarFinder(
            str(tmp_path / "model"), Places(commands=str(tmp_path / "commands"), reference=reference)
        )
        found = finder.files_of(str(tmp_path / "model" / f"{stem}.mp4"), sample)
        assert not found.poses
        return Commands(found, sample, frames, settings(**changes))

    return read


def runs(commands, published=False):
    found = []
    for row in commands.keys(published)[0]:
        names = " ".join(name for name, held in zip(KEYS, row, strict=True) if held)
        found[-1:] = [(names, found[-1][1] + 1)] if found and found[-1][0] == names else [*found[-1:], (names, 1)]
    return found


def refusal(call, *arguments):
    with pytest.raises(NotApplicable) as caught:
        call(*arguments)
    return caught.value


def test_every_named_dialect_has_a_module():
    assert set(DIALECTS) == set(DIALECT_NAMES)


@pytest.mark.parametrize(
    ("label", "keys"),
    [
        ("right turn", "look_right"),
        ("Turn the camera to the left.", "look_left"),
        ("walk a step forward", "forward"),
        ("forward_left", "forward left"),
        ("forward_turn_left", "forward look_left"),
        ("W + →", "forward look_right"),
        ("WD", "forward right"),
        ("camera_r+left", "left look_right"),
        ("yaw-", "look_left"),
        ("pitch+", "look_up"),
        ("j", "look_left"),
        ("R", "look_right"),
        ("nomove", ""),
        ({"action": "strafe left"}, "left"),
        ({"move": "forward and left", "view": "right"}, "forward left look_right"),
    ],
)
def test_a_label_that_has_one_meaning_needs_no_dialect(told, label, keys):
    assert runs(told({"x_actions.json": [label]})) == [(keys, 96)]


@pytest.mark.parametrize(
    "label",
    [
        *("turn back", "look back", "move camera left", "move up", "turn around", "turn right, turn left", "tilt left"),
        *("turn left then forward", "no turn left", "stop turn left", {"move": "up"}),
        {"action": "forward", "seconds": 2},
    ],
)
def test_a_label_that_could_mean_two_things_is_refused(told, label):
    for dialect in (None, *DIALECT_NAMES):
        assert refusal(told({"x_actions.json": ["turn right", label]}, dialect=dialect).path).code == "ambiguous_input"


@pytest.mark.parametrize(
    ("labels", "meanings"),
    [
        (["left", "right"], {"worldatlas": ["left", "right"], "wbench": ["look_left", "look_right"]}),
        (["left"], {"mind": ["left"], "hy-worldplay": ["look_left"]}),
        (["l"], {"worldatlas": ["look_right"], "worldmark": ["look_left"]}),
        (["WS"], {"worldatlas": ["forward back"], "worldmark": ["forward", "back"]}),
    ],
)
def test_where_tools_differ_the_dialect_must_be_stated(told, labels, meanings):
    error = refusal(told({"x_actions.json": labels}).path)
    assert error.code == "ambiguous_input" and all(name in error.message for name in meanings)
    for name, keys in meanings.items():
        for commands in (
            told({"x_actions.json": labels}, dialect=name),
            told({"x_actions.json": labels}, row={"dialect": name}, dialect="realestate10k"),
            told({"x_actions.json": {"actions": labels, "dialect": name.upper()}}),
        ):
            assert runs(commands) == [(key, 96 // len(keys)) for key in keys]


def test_an_objects_frames_are_its_length(told):
    rows = [{"action": "turn right", "frames": 72}, {"view": "left", "frames": 24}]
    for payload in (rows, {"frame_actions": rows}):
        assert runs(told({"x_actions.json": payload})) == [("look_right", 72), ("look_left", 24)]
    assert "spans_video" in refusal(told({"x_actions.json": rows}, frames=385).path).message
    spread = told({"x_actions.json": {"actions": rows, "spans_video": True}}, frames=385)
    assert runs(spread) == [("look_right", 288), ("look_left", 96)]
    assert "only some" in refusal(told({"x_actions.json": [*rows, "stop"]}).path).message


def test_an_unknown_layout_is_named_and_no_action_file_is_asked_for(told):
    message = refusal(told({"x_actions.json": {"moves": ["w"]}}).path).message
    assert "'moves'" in message and "`interactions`" in message and "give x_" not in message.lower()
    assert refusal(told({"../commands/x_actions.json": {"moves": ["w"]}}).path).code == "invalid_input"


@pytest.mark.parametrize(
    "file", [{"x_actions.txt": "w-3, right-30, d-4\n"}, {"x_actions.json": {"pose": "w-3,right-30.5,d-4"}}]
)
def test_hy_worldplays_pose_string(told, file):
    commands = told(file, frames=149)
    assert runs(commands) == [("forward", 12), ("look_right", 120), ("right", 16)]
    end = poses_of(commands.path().velocities)[-1]  # after a quarter turn right, its right is the way back
    np.testing.assert_allclose(end[:3, 2:], [[1, 0], [0, 0], [0, 0.24 - 0.32]], atol=1e-9)


def test_hy_worldplays_poses_are_in_the_order_of_their_numbers(told):
    poses = true_poses(Rollout("yaw_loop_180", frames=25))
    listed = {str(number): {"extrinsic": poses[number].tolist(), "K": []} for number in sorted(range(25), key=str)}
    assert runs(told({"x_commanded_poses.json": listed})) == TURN_AND_BACK


def test_wbenchs_case(told):
    turns = [{"type": "navigation", "action": "W+left"}, {"type": "event_edit", "action": "Rain."}, {"action": "right"}]
    for view, expected in (
        ("first_person", ["forward look_left", "", "look_right"]),
        ("third_person", ["forward right look_left", "", "left look_right"]),
    ):
        case = {"settings": {"perspective": view}, "interactions": turns}
        commands = told({"case_7.json": case}, stem="case_7_combined", dialect="worldatlas")
        assert runs(commands) == [(keys, 32) for keys in expected]


def test_worldmarks_protocol_goes_by_the_videos_name(told):
    file = {"../commands/action_protocol.txt": "Keys: W=forward\n 1: W   (one)\n 2: LRW  (three)\n"}
    assert runs(told(file, stem="016_002")) == [("look_left", 32), ("look_right", 32), ("forward", 32)]
    assert "action ids" in refusal(told(file, stem="016_003").path).message


def test_minds_rows_start_at_its_mark(told):
    rows = [{"ws": ws, "ad": ad, "ud": ud, "lr": lr} for ws, ad, ud, lr in [(1, 2, 0, 0), (2, 0, 1, 0), (0, 1, 2, 2)]]
    file = {
        "action.json": {"mark_time": 10, "total_time": 31, "data": [rows[0]] * 10 + [rows[1]] * 10 + [rows[2]] * 11}
    }
    generated = [("back look_up", 10), ("left look_right look_down", 10)]
    assert runs(told(file, frames=21, stem="video")) == generated
    assert runs(told(file, frames=31, stem="video")) == [("forward right", 10), *generated]


@pytest.mark.parametrize("name", ["x.txt", "x_commanded_poses.txt", "../commands/x.txt"])
def test_realestate10k_is_world_to_camera_and_no_track(told, name):
    poses = true_poses(Rollout("square_loop", frames=97))
    rows = [[33 * n, 0.5, 0.9, 0.5, 0.5, 0, 0, *np.linalg.inv(pose)[:3].ravel()] for n, pose in enumerate(poses)]
    text = "\n".join(["https://example.com/watch?v=1", *(" ".join(f"{cell:.9f}" for cell in row) for row in rows)])
    np.testing.assert_allclose(poses_of(told({name: text}).path().velocities), poses, atol=1e-6)


@pytest.mark.parametrize("convention", ["c2w", "w2c", "c2w_opengl", "w2c_opengl"])
def test_the_stated_convention_of_commanded_poses_is_undone(told, convention):
    poses, world = true_poses(Rollout("square_loop", frames=97)), np.eye(4)
    world[:3, :3] = Rotation.from_rotvec([0.3, 1, -2]).as_matrix()
    saved = world @ poses * ([1, -1, -1, 1] if "opengl" in convention else 1)
    saved = np.linalg.inv(saved) if "w2c" in convention else saved
    found = told({"x_commanded_poses.npy": saved}, command_convention=convention).path()
    np.testing.assert_allclose(poses_of(found.velocities), poses, atol=1e-9)


def test_worldatlas_order_of_sources_and_its_labels(told, tmp_path):
    rows = {"keyboard_condition": [[0] * 4] * 97, "mouse_condition": [[0, 0.1]] * 48 + [[0, -0.1]] * 49}
    for other in ({"actions": ["official_bench"]}, {"actions": ["camera_r", "camera_l"]}, {"frame_actions": ["w"]}):
        assert runs(told({"x_actions.json": rows | other}), True) == TURN_AND_BACK
    assert runs(told({"x_actions.json": ["left", "l"]}), True) == [("left", 49), ("look_right", 47)]
    short = told({"x_actions.json": {"frame_actions": ["w"] * 95}})
    assert "WorldAtlas gives no" in refusal(short.keys, True).message and runs(short) == [("forward", 96)]
    np.savez(tmp_path / "model" / "path.npz", extrinsics_c2w=true_poses(Rollout("yaw_loop_180", frames=97)))
    assert runs(told({"x_actions.json": {"camera_npz": "/a/path.npz", "actions": ["w"]}}), True) == TURN_AND_BACK


@pytest.mark.parametrize(
    "own", [{"x_actions.json": ["none"]}, {"x_commanded_poses.npy": np.tile(np.eye(4), (9, 1, 1))}]
)
def test_what_the_operator_states_wins(told, tmp_path, own):
    for row in ({"loop": "yaw_loop_180"}, {"camera_path": CAMERA_PATHS["yaw_loop_180"]}):
        commands = told(own, row=row)
        np.testing.assert_allclose(commands.path().velocities, path_velocities(CAMERA_PATHS["yaw_loop_180"], 97))
        assert runs(commands) == TURN_AND_BACK and "passed over" in commands.warnings[0]
    commands = told(own, row={"loop": "out_and_back"})
    assert commands.path().source == "out_and_back" and refusal(commands.keys, False).code == "missing_actions"
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / "x.mp4").touch()
    commands = told(own, reference=str(tmp_path / "truth"))
    assert refusal(commands.path).code == refusal(commands.keys, False).code == "missing_actions"
    for name, content in (
        ("x_actions.json", ["turn right", "turn left"]),
        ("x_commanded_poses.npy", true_poses(Rollout("yaw_loop_180", frames=97))),
    ):
        commands = told(own | {f"../commands/{name}": content})
        assert runs(commands) == TURN_AND_BACK and commands.path().velocities.any()
        (tmp_path / "commands" / name).unlink()


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_whole_laps_are_recognised_or_stated(told, loop):
    steps = CAMERA_PATHS[loop]
    laps, expected = 48 // len(steps), path_velocities(steps * (48 // len(steps)), 481)
    for files, stated in (
        ({}, {"laps": laps, "row": {"loop": loop}}),
        ({}, {"row": {"loop": loop, "laps": laps}}),
        ({"x_actions.json": {"actions": steps * laps}}, {"row": {"loop": loop}}),
        ({"x_commanded_poses.npy": poses_of(expected)}, {"row": {"camera_path": steps}}),
    ):
        commands = told(files, frames=481, **stated)
        np.testing.assert_allclose(commands.path().velocities, expected)
        assert any(f"{laps} whole laps" in note for note in commands.warnings) == bool(files)
    assert told({}, frames=481, row={"loop": loop}, laps=1).laps == 1


@given(st.sampled_from(list(CAMERA_PATHS)), st.integers(1, 6), st.floats(0.1, 10), st.integers(0, 99))
def test_the_cameras_own_laps_are_counted(loop, laps, scale, seed):
    def counted(velocities):
        commands = Commands(SidecarFinder("/none").files_of("/none/x.mp4"), Sample(sample_id="x", loop=loop), 961)
        commands.recognise_laps(np.arange(0, 961, 4), poses_of(velocities)[::4])
        return commands.laps

    made = path_velocities(CAMERA_PATHS[loop] * laps, 961) * np.repeat([scale, 1], 3)
    assert counted(made + np.random.default_rng(seed).normal(0, 2e-4, made.shape) * np.repeat([scale, 1], 3)) == laps
    assert counted(0 * made) == 1
    if loop != "double_yaw_loop":  # half of its lap is a loop too
        assert counted(path_velocities((CAMERA_PATHS[loop] * 3)[: len(CAMERA_PATHS[loop]) * 5 // 2], 961)) == 1


def test_a_manifest_states_the_dialect_and_the_laps(tmp_path):
    row = {"sample_id": "x", "dialect": "HY_WorldPlay ", "laps": 4.0, "camera_path": "turn left, turn right"}
    (path := tmp_path / "manifest.json").write_text(json.dumps(row))
    (sample,) = load_manifest(path)
    assert (sample.dialect, sample.laps, sample.camera_path) == ("hy-worldplay", 4, ("turn left", "turn right"))
    for change, words in (({"dialect": "bench"}, "wbench"), ({"laps": 0}, "laps")):
        path.write_text(json.dumps(row | change))
        with pytest.raises(UsageError, match=words):
            load_manifest(path)
