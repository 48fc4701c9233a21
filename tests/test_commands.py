"""Commands: reading them, following them, and asking every model for the same revisits."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import EVEN, FOLLOWING, RECALL, STRICT, cli, decode, details, encode, one, outcomes, raw
from walks import film, record_of

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.commands import Command, poses_of, revisits_of
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.readers.commands import path_velocities
from worldatlas_eval.readers.key_names import UnknownAction, keys_named
from worldatlas_eval.synthetic.behaviours import Rollout, true_poses

CAMERA = np.array([[0.7, 0, 0.5], [0, 1.2, 0.5], [0, 0, 1]])


@pytest.fixture
def bare(rendered, tmp_path):
    def copy(loop="yaw_loop_180", behaviour="perfect", name=None):
        source = rendered(loop, behaviour, **EVEN)
        (tmp_path / behaviour).mkdir(exist_ok=True)
        return shutil.copy(source, tmp_path / behaviour / (name or source.name))

    return copy


def following(poses, loop, nearness=0.3):
    count = len(poses)
    path = CameraPath(np.arange(count), poses, CAMERA, np.full((count, 1), nearness))
    found = Obedience(path, Command("loop", path_velocities(CAMERA_PATHS[loop], count)))
    return found.score(found.share_of_way_back)


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_a_loops_path_is_the_one_that_the_renderer_walks(loop):
    walked = true_poses(Rollout(loop, frames=97))
    walked[:, :3, 3] *= 2  # its push is half a metre
    np.testing.assert_allclose(poses_of(path_velocities(CAMERA_PATHS[loop], 97)), walked, atol=1e-9)


def test_the_earliest_steps_take_the_remainder():
    forward = path_velocities(("push_in", "pull_out", "push_in"), 9)[:, 2]
    assert forward.tolist() == pytest.approx([1 / 3] * 3 + [-1 / 3] * 3 + [1 / 2] * 2)


def test_a_second_lap_revisits_the_first():
    pairs = revisits_of(true_poses(Rollout("double_yaw_loop", frames=97)))
    assert pairs[-1].tolist() == [0, 96] and [12, 60] in pairs.tolist() and pairs[:, 0].max() <= 24
    assert not len(revisits_of(true_poses(Rollout("dolly_loop", "never_returns", frames=97))))


@given(
    st.sampled_from(list(CAMERA_PATHS)),
    st.floats(0.01, 100),
    st.floats(0.75, 1.35),
    st.floats(0, 0.12),
    st.integers(0, 99),
)
def test_following_does_not_depend_on_scale_pace_delay_or_the_worlds_axes(loop, scale, bend, delay, seed):
    poses, world = true_poses(Rollout(loop, frames=961)), np.eye(4)
    world[:3, :3] = Rotation.random(rng=seed).as_matrix()
    poses = world @ poses[np.rint(960 * ((np.linspace(0, 1, 160) - delay) / (1 - delay)).clip(0) ** bend).astype(int)]
    poses[:, :3, 3] *= scale
    assert following(poses, loop, 0.3 / scale) >= 0.9


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_the_wrong_way_round_or_another_loop_is_not_following(loop):
    mirror = np.diag([-1, 1, -1, 1.0]) if loop == "dolly_loop" else np.diag([-1, 1, 1, 1.0])
    assert following(mirror @ true_poses(Rollout(loop, frames=160)) @ mirror, loop) < (
        0.8 if "palindrome" in loop else 0.6
    )
    other = "yaw_loop_180" if loop == "dolly_loop" else "dolly_loop"
    assert following(true_poses(Rollout(other, frames=160)), loop) < (0.8 if "palindrome" in loop else 0.4)


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_bare_videos_with_a_command_tell_disobeying_from_forgetting(bare, loop):
    perfect = raw(bare(loop), [RECALL, FOLLOWING, STRICT])
    assert min(perfect[RECALL], perfect[FOLLOWING]) >= 0.9 and perfect[STRICT] >= 0.85
    replaced = raw(bare(loop, "forgets"), [RECALL, FOLLOWING])
    # On the double turn, the first of the three returns comes before the room is replaced.
    assert replaced[FOLLOWING] >= 0.8 and replaced[RECALL] <= (0.4 if loop == "double_yaw_loop" else 0.15)
    assert max(raw(bare(loop, "never_returns"), [RECALL, FOLLOWING]).values()) <= 0.1


def test_every_model_is_asked_the_same_and_a_frozen_one_answers_nothing(bare, tmp_path):
    frames = decode(bare())
    asked, times = [], np.linspace(0, 1, 97)
    for shown, (low, high) in (
        ((times - 0.15) / 0.85, (0.95, 1)),
        (1.4 * times, (0.95, 1)),
        (0.75 * times, (0.2, 0.6)),
        (0 * times, (0, 0)),
    ):
        video = encode(
            tmp_path / "memory-yaw_loop_180-x.mp4", [frames[round(96 * at)] for at in shown.clip(0, 1)], fps=2
        )
        found = one(video, RECALL)
        assert low <= found.raw <= high
        asked.append([pair[:2] for pair in details(found)["commanded_revisits"]])
    assert asked[0] == asked[1] == asked[2] == asked[3]


def test_a_glance_aside_does_not_pass_for_a_half_turn(bare, tmp_path):
    frames = decode(bare())
    glance = [frames[round(7 * (1 - abs(at)))] for at in np.linspace(-1, 1, 97)]
    assert one(encode(tmp_path / "memory-yaw_loop_180-x.mp4", glance, fps=2), RECALL).raw < 0.6


def test_the_details_say_when_it_departed(bare):
    found = details(one(bare("dolly_loop", "never_returns"), FOLLOWING))
    assert (
        found["departed_at_seconds"] == pytest.approx(24, abs=2) and found["departures"][0]["commanded"] == "move back"
    )
    assert details(one(bare("dolly_loop"), FOLLOWING))["departed_at_seconds"] is None


@pytest.mark.parametrize(
    "payload",
    [
        {"actions": ["pan_right", "Pan left."]},
        {"actions": ["look right"] * 6 + ["LOOK_LEFT"] * 6, "frames_per_action": 8},
        {"frame_actions": [{"move": "no-op", "view": "turn right"}] * 48 + [{"move": None, "view": "left"}]},
        {"keyboard_condition": [[0, 0, 0, 0]] * 97, "mouse_condition": [[0, 0.1]] * 48 + [[0, -0.1]] * 49},
    ],
)
def test_an_action_file_is_a_command(bare, payload):
    video = bare(name="x.mp4")
    video.with_name("x_actions.json").write_text(json.dumps(payload))
    found = outcomes(video, [FOLLOWING, RECALL, STRICT])
    assert min(outcome.raw for outcome in found.values()) > 0.9
    assert {details(outcome)["command_source"] for outcome in found.values()} == {"action_file"}


@pytest.mark.parametrize(
    ("label", "keys"),
    [
        ("wd", "forward right"),
        ("go back and go left", "back left"),
        ("forward + turn_left", "forward look_left"),
        ("no-op", ""),
    ],
)
def test_labels(label, keys):
    assert keys_named(label) == set(keys.split())


@pytest.mark.parametrize("rows", [16, 400])
def test_actions_of_another_length_than_the_video_are_not_guessed_at(bare, rows):
    video, payload = bare(name="x.mp4"), {"frame_actions": ["turn right"] * rows + ["turn left"] * rows}
    video.with_name("x_actions.json").write_text(json.dumps(payload))
    assert "spans_video" in one(video, RECALL).reason.message
    video.with_name("x_actions.json").write_text(json.dumps(payload | {"spans_video": True}))
    assert min(raw(video, [RECALL, FOLLOWING]).values()) > 0.9


def walked(video, waypoints, seeds=(91,)):
    """Films a path through (x, z, degrees of yaw). A second room takes over at the first waypoint."""
    places = np.linspace(0, len(waypoints) - 1, 97)
    rooms, poses = zip(*(film(waypoints, seed=seed) for seed in seeds), strict=True)
    encode(video, [rooms[-1 if place > 1 else 0][number] for number, place in enumerate(places)], fps=12)
    return poses[0]


def test_backing_away_takes_nothing_out_of_view_and_is_not_forgetting(tmp_path, out):
    poses = walked(video := tmp_path / "x.mp4", [(0, 1.5, 0), (0, -1, 0), (0, 1.5, 0)])
    for loop in (None, "out_and_back"):
        (record,) = wa.score(tmp_path, model="m", out=out, metrics=RECALL, loop=loop).records()
        assert (record.verdict, record.metrics[RECALL].details["outcome"]) == ("no revisit", "backed_away")
    np.save(tmp_path / "x_commanded_poses.npy", poses)
    found = outcomes(video, [RECALL, FOLLOWING])
    assert found[RECALL].reason.code == "no_revisit" and found[FOLLOWING].raw > 0.9


def test_a_sidestep_that_just_leaves_also_comes_back(tmp_path):
    walked(video := tmp_path / "x.mp4", [(0, 0, 0), (1.6, 0, 0), (0, 0, 0)])
    found = one(video, RECALL)
    assert found.raw > 0.9 and details(found)["share_that_left"] < 0.32


def test_a_second_lap_earns_nothing_for_the_room_that_the_first_made_up(tmp_path):
    video = tmp_path / "memory-double_yaw_loop-x.mp4"
    walked(video, [(0, 0, 0), (0, 0, 180)] * 2 + [(0, 0, 0)], seeds=(98, 99))
    assert one(video, RECALL).raw < 0.15


def test_a_label_that_names_no_key_is_never_guessed(bare):
    for label in ("jump", "yaw+", "walk"):
        with pytest.raises(UnknownAction):
            keys_named(label)
    video = bare(name="x.mp4")
    video.with_name("x_actions.json").write_text('["jump", "duck"]')
    found = outcomes(video, [FOLLOWING, RECALL])
    assert found[FOLLOWING].reason.code == "missing_actions" and "'jump'" in found[FOLLOWING].reason.message
    assert found[RECALL].raw > 0.9


def test_commanded_poses_come_first_and_are_never_taken_for_a_track(bare):
    video = bare(behaviour="frozen", name="x.mp4")
    commanded = video.with_name(f"{video.stem}_commanded_poses.npy")
    np.save(commanded, true_poses(Rollout("dolly_loop", frames=961)))
    found = outcomes(video, [FOLLOWING, "memory_return_gate"])
    assert (found[FOLLOWING].raw, details(found[FOLLOWING])["command_source"]) == (0, "commanded_poses")
    assert found["memory_return_gate"].reason.code == "missing_poses"
    np.save(commanded, true_poses(Rollout("dolly_loop", "never_returns", frames=97)))
    assert one(video, RECALL).reason.code == "no_revisit"
    commanded.write_bytes(b"broken")
    assert one(video, RECALL).reason.code == "invalid_input"


def test_each_sample_gets_a_verdict_in_the_leaderboard(bare, tmp_path, out):
    folders = [bare(behaviour=name, name="x.mp4").parent for name in ("perfect", "forgets", "frozen")]
    (murky := tmp_path / "murky").mkdir()
    encode(
        murky / "x.mp4",
        [frame // (1 if number < 40 else 12) for number, frame in enumerate(decode(folders[1] / "x.mp4"))],
        fps=2,
    )
    done = cli("score", *folders, murky, "--out", out, "--metrics", "recall,following", "--loop", "out_and_back")
    assert done.stdout.count("Rank Model") == 1 and "1 forgot" in done.stdout and f"wa-eval report {out}" in done.stdout
    verdicts = {row.model: row.verdicts for row in wa.leaderboard(out).provisional}
    assert verdicts == {
        "perfect": {"remembered": ["x"]},
        "forgets": {"forgot": ["x"]},
        "frozen": {"disobeyed": ["x"]},
        "murky": {"collapsed": ["x"]},
    }
    assert "| Recall | Samples | Following |" in (out / "leaderboard.md").read_text()
    assert "Did you mean 'out_and_back'" in cli("score", murky, "--out", out, "--loop", "out-and-back").stderr


def test_a_manifests_path_comes_before_a_command_that_the_submission_brings(bare):
    video = bare(behaviour="frozen", name="x.mp4")
    np.save(video.with_name("x_commanded_poses.npy"), np.tile(np.eye(4), (97, 1, 1)))
    assert raw(video, [FOLLOWING, STRICT]) == {FOLLOWING: 1, STRICT: 1}
    sample = Sample(sample_id="x", camera_path=CAMERA_PATHS["yaw_loop_180"])
    assert raw(video, [FOLLOWING, STRICT], sample=sample) == {FOLLOWING: 0, STRICT: 0}


def test_a_dip_that_recovers_is_not_the_onset_of_forgetting(rendered):
    frames, other = (decode(rendered(behaviour=name, **EVEN)) for name in ("perfect", "forgets"))
    found = wa.Scorer("recall").score(frames[:58] + other[58:63] + frames[63:], 2)
    assert found.verdict == "remembered" and found.metrics[RECALL].details["forgetting_onset_frame"] is None


@pytest.mark.parametrize("convention", ["w2c", "c2w_opengl"])
def test_commanded_poses_in_another_convention_are_named_and_not_guessed(convention):
    frames, poses = film([(0, 0, 0), (0, 1, 0), (0, 1, 80), (0, 1, 0), (0, 0, 0)], frames=49)
    saved = np.linalg.inv(poses) if convention == "w2c" else poses @ np.diag([1, -1, -1, 1])
    reason = record_of(frames, commanded_poses=saved).metrics[RECALL].reason
    assert reason.code == "ambiguous_input" and f"as {convention}." in reason.message
    stated = wa.Scorer(RECALL, command_convention=convention).score(frames, 1, commanded_poses=saved)
    assert stated.verdict == "remembered"


@pytest.mark.parametrize(
    ("laps", "stated", "verdict"), [(2, None, "remembered"), (8, None, "no revisit"), (8, 8, "remembered")]
)
def test_whole_laps_are_recognised_and_make_the_test_no_easier(rendered, laps, stated, verdict):
    lap = decode(rendered())[::2]
    record = wa.Scorer(RECALL, laps=stated).score(lap[:-1] * laps + lap[-1:], 4, loop="yaw_loop_180")
    warnings = record.metrics[RECALL].details.get("warnings", [])
    assert record.verdict == verdict and any(f"{laps} whole laps" in one for one in warnings) == (not stated)
