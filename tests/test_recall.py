"""Recall against rendered truth, with and without what real video does to a picture."""

import json
import shutil

import cv2
import numpy as np
import pytest
from support import ALIGNED, RECALL, cli, decode, encode, lines, one, raw
from walks import result_of

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS
from worldatlas_eval.imaging.alignment import Visit, compare_visits
from worldatlas_eval.imaging.overlays import Scenery


def details(found):
    """Of an outcome, or of a record's result."""
    return found.details if isinstance(found.details, dict) else json.loads(found.details)


FLAWS = {"motion_blur": 0.02, "exposure_stops": 1, "warping": 0.004, "drift_degrees": 4, "position_noise": 0.01}


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_memory_scores_1_and_a_replaced_room_0_with_or_without_poses(rendered, loop):
    for behaviour, low, high in (("perfect", 0.95, 1), ("forgets", 0, 0.4 if loop == "double_yaw_loop" else 0.15)):
        video = rendered(loop, behaviour)
        posed, bare = one(video, RECALL), result_of(decode(video))
        assert low <= posed.raw <= high and low <= bare.raw <= high
        assert [details(found)["pose_source"] for found in (posed, bare)] == ["worldatlas", "estimated"]
        assert {details(found)["outcome"] for found in (posed, bare)} == {"returned"}


@pytest.mark.parametrize("loop", ["yaw_loop_180", "dolly_loop"])
@pytest.mark.parametrize(("behaviour", "outcome"), [("frozen", "never_left"), ("never_returns", "never_returned")])
def test_without_a_return_it_is_0_and_says_why(rendered, loop, behaviour, outcome):
    video = rendered(loop, behaviour)
    for found in (one(video, RECALL), result_of(decode(video))):
        assert (found.raw, details(found)["outcome"]) == (0, outcome)
        assert (details(found)["share_of_way_back"] or 0) < 0.05


@pytest.mark.parametrize(("blur", "grain"), [(1, 8), (3, 6), (4, 12)])
def test_grain_on_a_frozen_soft_picture_is_no_journey(rendered, blur, grain):
    soft, rng = cv2.GaussianBlur(decode(rendered())[0], (0, 0), blur), np.random.default_rng(blur)
    found = result_of([np.clip(rng.normal(soft, grain), 0, 255).astype(np.uint8) for _ in range(161)], fps=16)
    assert found.raw == 0


def test_it_says_how_near_a_return_came(rendered):
    found = details(result_of(decode(rendered())[:33]))  # 180° out, and 12° back
    assert found["outcome"] == "never_returned" and found["share_of_way_back"] == pytest.approx(12 / 180, abs=0.02)


@pytest.mark.parametrize("loop", ["yaw_loop_360", "palindrome_loop"])
def test_blur_exposure_warping_and_drift_are_not_forgetting(rendered, loop):
    video = rendered(loop, **FLAWS)
    assert min(raw(video, [RECALL, ALIGNED]).values()) > 0.9 and result_of(decode(video)).raw > 0.9
    assert max(raw(rendered(loop, "forgets", **FLAWS), [RECALL, ALIGNED]).values()) < 0.15


def test_a_change_of_light_is_not_forgetting(rendered):
    assert one(rendered(behaviour="relit"), RECALL).raw > 0.95


@pytest.mark.parametrize("behaviour", ["moves_objects", "repaints_objects"])
def test_it_falls_as_more_objects_change(rendered, behaviour):
    found = [one(rendered(behaviour=behaviour, amount=share), RECALL).raw for share in (0.2, 0.6, 1)]
    assert 0.99 > found[0] > found[1] > found[2]


def test_another_colour_on_the_same_pattern_is_seen(rendered):
    pictures = np.array(decode(rendered()))
    pictures[31:, :60] = np.clip(pictures[31:, :60] * (1.6, 0.75, 0.5), 0, 255)
    assert 0.4 < result_of(pictures).raw < 0.75


def test_its_curves_follow_a_planted_fading(rendered):
    found = details(one(rendered(behaviour="fades", half_life_seconds=20), RECALL))
    # The patches that fade are large, so the share of them in one view is rough.
    errors = [row["score"] - 0.5 ** (row["gap_seconds"] / 20) for row in found["revisits"]]
    assert len(errors) >= 4 and np.abs(errors).mean() < 0.15 and found["half_life_seconds"] is None
    for curve in (found["by_time_out_of_view"], found["by_video_time"]):
        assert curve[0]["recall"] > 2 * curve[-1]["recall"] and curve[-1]["recall"] < 0.3
    # Half is gone after a gap of 20 s, which is at frame 40.
    assert 36 <= found["forgetting_onset_frame"] <= 44
    assert details(one(rendered(), RECALL))["forgetting_onset_frame"] is None


def test_what_never_left_the_view_earns_nothing(rendered):
    same, other = (np.array(decode(rendered(behaviour=behaviour))) for behaviour in ("perfect", "forgets"))
    # A turn of 30° and back keeps the right of the first view in sight. Only what comes back at the left is replaced.
    pictures = same[[*range(6), *range(5, -1, -1)]]
    for step, picture in enumerate(pictures[7:], 1):
        gone = round(128 - 183 * np.tan(np.radians(35 - 6 * step)))
        picture[:, :gone] = other[56 + step - 1][:, :gone]
    assert result_of(same[[*range(6), *range(5, -1, -1)]]).raw > 0.95
    assert result_of(pictures).raw < 0.3


@pytest.fixture(scope="module")
def forgetful(rendered):
    videos = [decode(rendered(behaviour=behaviour)) for behaviour in ("forgets", "fades")]
    return [(pictures, result_of(pictures).raw) for pictures in videos]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda picture: cv2.GaussianBlur(picture, (0, 0), 5),
        lambda picture: cv2.resize(picture, (48, 28), interpolation=cv2.INTER_AREA),
        lambda picture: picture // 16 + 120,
        lambda picture: np.full_like(picture, 128),
    ],
    ids=["blurred", "tiny", "faint", "grey"],
)
def test_spoiling_a_forgetful_video_gains_nothing(forgetful, spoil):
    for pictures, unspoilt in forgetful:
        assert result_of(list(map(spoil, pictures))).raw <= unspoilt + 0.05


@pytest.mark.parametrize("kind", ["grey", "noise"])
def test_a_collapse_counts_against_the_model(rendered, kind):
    pictures = np.array(decode(rendered()))
    pictures[45:] = 128 if kind == "grey" else np.random.default_rng(0).integers(0, 256, pictures[45:].shape)
    found = result_of(pictures)
    assert found.raw < 0.8 and details(found)["forgetting_onset_frame"] == 45
    assert details(found)["revisits"][-1]["revisit_frame"] == 60 and details(found)["revisits"][-1]["score"] < 0.05


@pytest.mark.parametrize("frames_out", [7, 30])
def test_a_jump_cut_back_to_the_start_is_no_return(rendered, frames_out):
    pictures = decode(rendered(frames=241, fps=4))
    found = result_of(pictures[: 4 * frames_out] + pictures[:1] * 12, fps=4)
    assert (found.raw, details(found)["outcome"]) == (0, "never_returned")


@pytest.mark.parametrize(("loop", "frames"), [("yaw_loop_360", 37), ("yaw_loop_180", 25)])
def test_10_to_15_degrees_between_frames_are_followed(rendered, loop, frames):
    perfect, forgets = (result_of(decode(rendered(loop, one, frames=frames)), 6) for one in ("perfect", "forgets"))
    assert perfect.raw > 0.95 and details(perfect)["lost_frames"] == []
    assert forgets.raw < 0.15 and details(forgets)["outcome"] == "returned"


def test_only_video_that_cannot_be_followed_is_not_applicable():
    noise = np.random.default_rng(0).integers(0, 256, (20, 90, 160, 3), np.uint8)
    assert result_of(noise).reason.code == "tracking_lost"
    assert result_of(noise[:1]).raw == 0


def test_a_file_and_its_frames_in_memory_give_the_same(rendered, tmp_path):
    pictures = decode(rendered(behaviour="fades"))
    assert one(encode(tmp_path / "a.mkv", pictures, "ffv1", "bgr0", fps=1), RECALL).raw == pytest.approx(
        result_of(pictures).raw, abs=0.01
    )


def test_bare_videos_are_ranked_with_no_option_and_no_torch(rendered, results, out):
    for behaviour in ("forgets", "perfect", "fades"):
        (results / behaviour).mkdir(parents=True)
        shutil.copy(rendered(behaviour=behaviour), results / behaviour)
    done = cli("score", results, "--out", out, "--metrics", "recall", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "torch" not in {
        line.rpartition("|")[2].strip() for line in done.stderr.splitlines()
    }
    board = wa.leaderboard(out)
    assert (board.models, board.provisional_ranked_by) == ([], RECALL)
    assert [row.model for row in board.provisional] == ["perfect", "fades", "forgets"]
    assert board.provisional[1].score == lines(out / "fades" / "scores.jsonl")[0]["metrics"][RECALL]["raw"]
    wa.report(out)
    (page,) = out.glob("report/models/fades-*/memory*.html")
    assert "forgetting sets in at" in page.read_text() and "-revisit.jpg" in page.read_text()


@pytest.mark.parametrize("level", [0, 1, 77, 128, 255])
def test_blank_pictures_are_never_alike(level):
    visit = Visit(np.full((180, 320, 3), level, np.uint8), Scenery(np.ones((180, 320), bool)))
    assert compare_visits(visit, visit, np.eye(3)).score() < 0.1
