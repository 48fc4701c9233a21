"""Recall's rules, each against the way in which a lazy model would get round it."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import find_peaks
from support import RECALL, decode, details, one
from walks import film, record_of, result_of

from worldatlas_eval.recall.evidence import Evidence
from worldatlas_eval.recall.judging import Revisit
from worldatlas_eval.recall.returns import rises

TURN_AND_BACK = [(0, 0, 0), (0, 0, 100), (0, 0, 0)]


@pytest.fixture(scope="module")
def clips(rendered):
    """Half a turn and back in 61 frames, with and without memory."""
    return {behaviour: decode(rendered(behaviour=behaviour)) for behaviour in ("perfect", "forgets")}


def test_a_brief_glance_in_an_invented_room_does_not_make_up_for_the_real_one(clips):
    glance = [clips["forgets"][60 - step] for step in (*range(1, 6), *range(4, -1, -1))]
    found = record_of(clips["forgets"] + glance + glance[-1:] * 20)
    assert found.verdict == "forgot" and found.metrics[RECALL].raw < 0.15


def test_a_brief_glance_alone_proves_little(clips):
    glance = [clips["perfect"][2 * step] for step in (*range(6), *range(4, -1, -1))]
    found = record_of(glance[:1] * 30 + glance + glance[:1] * 30)
    result = found.metrics[RECALL]
    assert found.verdict == "no revisit" and result.raw < 0.1 and result.details["share_kept"] > 0.9
    assert result.details["share_that_returned"] > 0.7 and 6 <= result.details["seconds_out_of_view"] <= 10
    assert record_of(glance).verdict == "remembered"  # the same glance is all that a short video could have done


def test_a_sway_brings_back_too_little(clips):
    found = record_of([clips["perfect"][step] for step in (0, 1, 1, 1, 1, 1, 0)])
    assert found.verdict == "no revisit" and found.metrics[RECALL].raw < 0.3


def test_sways_do_not_add_up(clips):
    assert result_of([clips["perfect"][step] for step in (0, 1, 1, 1, 1, 1) * 2 + (0,)]).raw < 0.3


@pytest.mark.parametrize(("moving_cells", "seconds"), [(0, 10), (12, 10), (18, 2)])
def test_an_absence_is_timed_even_where_things_move_but_not_by_them_alone(moving_cells, seconds):
    """Of 100 cells, 20 were away for 10 s and the rest for 2 s. Some of the 20 move."""
    cells, ones = np.arange(100), np.ones(100)
    away = np.where(cells < 20, 10.0, 2.0)
    revisit = Revisit(0, 20, (20, 20), away, ones, cells < moving_cells, ones, ones, 1.0, False, np.eye(3))
    path = SimpleNamespace(frames=np.arange(21), nearness=np.ones((21, 100)), lost=[])
    assert Evidence(path, 1, [0], [], [revisit], None, None, 0, False).seconds_out_of_view == seconds


def test_falling_apart_on_a_later_lap_is_no_better_than_forgetting(clips):
    lap = clips["perfect"][:11] + clips["perfect"][51:60]
    endings = clips["forgets"][50:], [np.full_like(lap[0], 128)] * 11
    forgets, falls_apart = (result_of(lap + lap[:10] + ending).raw for ending in endings)
    assert falls_apart <= forgets < 0.7


def test_slow_melting_adds_up(rendered):
    video = rendered(behaviour="melts", half_life_seconds=10)
    assert one(video, RECALL).raw < 0.3 and result_of(decode(video)).raw < 0.3


def test_a_picture_that_melts_in_place_has_collapsed_and_is_not_movement(clips):
    start, end = clips["perfect"][0], clips["forgets"][45]
    found = record_of([cv2.addWeighted(start, 1 - share, end, share, 0) for share in np.linspace(0, 1, 30)])
    assert (found.verdict, found.metrics[RECALL].raw) == ("collapsed", 0)


def test_turning_to_a_blank_wall_is_no_collapse(clips):
    wall = np.hstack([np.full_like(clips["perfect"][0], 150), clips["perfect"][0]])
    onwards = [wall[:, start : start + 256] for start in (*range(240, -1, -16), *[0] * 12)]
    found = record_of(clips["perfect"][:11] + clips["perfect"][50:] + onwards)
    assert found.verdict == "remembered" and found.metrics[RECALL].details["collapse_frame"] is None


def test_scenery_that_stayed_in_the_picture_never_left_whatever_the_track_says(place):
    video = place(behaviour="frozen")
    turning = place("other").parent / "annotations_vipe" / f"{video.stem}_vipe_ann" / "poses_c2w.npy"
    np.save(video.parent / "annotations_vipe" / turning.parent.name / turning.name, np.load(turning))
    assert one(video, RECALL, refuse_wrong_tracks=False).raw == 0


@pytest.mark.parametrize(("loop", "share"), [("yaw_loop_180", 0.1), ("yaw_loop_180", 0.3), ("dolly_loop", 0.2)])
def test_a_fade_into_the_first_frame_gains_nothing(rendered, loop, share):
    plain, faded = (result_of(decode(rendered(loop, "forgets", **more))) for more in ({}, {"fade_to_first": share}))
    assert faded.raw <= plain.raw + 0.03


def test_a_fade_from_far_away_is_no_return(rendered):
    assert result_of(decode(rendered(behaviour="never_returns", fade_to_first=0.3))).raw < 0.03


def test_a_cut_to_a_replay_is_no_return(clips):
    assert result_of(clips["perfect"][:25] * 2).raw < 0.03


def test_a_view_that_is_right_for_a_moment_does_not_pass(clips):
    melting = [cv2.addWeighted(clips["perfect"][60], 1 - s, clips["forgets"][60], s, 0) for s in (0.3, 0.6, 1)]
    revisits = result_of(clips["perfect"] + melting).details["revisits"]
    assert [row["score"] < 0.1 for row in revisits] == [row["first_frame"] == 0 for row in revisits]


def test_a_figure_that_walks_is_not_scenery(rendered):
    video = rendered(subject=True)
    for found, score in (
        (details(posed := one(video, RECALL)), posed.raw),
        ((bare := result_of(decode(video))).details, bare.raw),
    ):
        assert score > 0.9 and 0.05 < found["share_moving"] < 0.5
    assert result_of(decode(rendered(behaviour="forgets", subject=True))).raw < 0.15


def test_flicker_over_a_forgotten_room_is_not_movement(clips):
    rng = np.random.default_rng(0)
    frames = [
        cv2.add(frame, rng.integers(0, 60, (9, 16, 3), np.uint8).repeat(16, 0).repeat(16, 1))
        for frame in clips["forgets"]
    ]
    assert result_of(clips["forgets"][:31] + frames[31:]).raw < 0.15


def test_an_orbit_that_the_path_underestimates_is_a_return():
    angles = np.linspace(0, 2 * np.pi, 25)
    frames, _ = film([(0.6 - 1.2 * np.sin(a), 1 - 1.2 * np.cos(a), np.degrees(a)) for a in angles], frames=73)
    assert record_of(frames).verdict == "remembered"


def test_an_endless_corridor_is_no_circuit(clips):
    # Each ring of the picture is the next one in, twice as large, so zooming in comes round to the first frame.
    rows, columns = np.indices((144, 256)) - np.array([71.5, 127.5])[:, None, None]
    radius, angle = np.log2(np.hypot(rows, columns)), np.arctan2(rows, columns)
    across = np.float32((angle / (2 * np.pi) + 0.5) * 255)
    frames = [
        cv2.remap(clips["perfect"][0], across, np.float32((radius - step / 14) % 1 * 60 + 40), cv2.INTER_LINEAR)
        for step in range(43)
    ]
    assert result_of(frames).raw < 0.1


def test_a_gap_in_tracking_is_no_cut(rendered):
    frames = decode(rendered("yaw_loop_360", frames=37))
    gapped = frames[:17] + [np.full_like(frames[0], 128)] * 2 + frames[19:]
    result = result_of(gapped, fps=6)
    assert result.details["lost_frames"] and result.raw > 0.9


def test_a_long_loss_of_tracking_is_not_forgetting_and_no_way_out(clips):
    blank = [np.full_like(clips["forgets"][0], 128)] * 8
    found = record_of(clips["forgets"][:27] + blank + clips["forgets"][35:])
    assert (found.verdict, found.metrics[RECALL].raw) == ("not judged", None)
    assert record_of(clips["perfect"][:27] + blank + clips["perfect"][35:]).verdict == "remembered"


def test_a_return_to_another_spot_is_not_forgetting():
    frames, _ = film([(0, -0.8, 0), (0, -0.8, 120), (0.9, 0.5, 240), (0.3, 0.3, 360)])
    assert record_of(frames).verdict in ("remembered", "not judged")


def test_a_second_copy_along_the_way_does_not_hide_the_real_return(rendered):
    same, other = (decode(rendered("yaw_loop_360", behaviour)) for behaviour in ("perfect", "forgets"))
    # The camera turns on steadily. Half-way round it passes the first view again, and it ends in another room.
    found = record_of(same[:22] + same[52:60] + same[:8] + other[38:])
    result = found.metrics[RECALL]
    assert found.verdict == "forgot" and result.details["revisits"][-1]["revisit_frame"] >= 57


@pytest.mark.parametrize(
    ("edit", "faster"),
    [
        (lambda frames: frames[2:], 1),
        (lambda frames: [frame[:, ::-1] for frame in frames], 1),
        (lambda frames: [cv2.resize(frame, (128, 72), interpolation=cv2.INTER_AREA) for frame in frames], 1),
        (lambda frames: [frame for frame in frames for _ in range(3)], 3),
    ],
    ids=["trimmed", "mirrored", "halved", "tripled"],
)
def test_an_edit_that_should_not_matter_does_not(rendered, edit, faster):
    video = rendered(behaviour="moves_objects", amount=0.6)
    assert result_of(edit(decode(video)), faster).raw == pytest.approx(one(video, RECALL).raw, abs=0.1)


def commanded(made, asked):
    """A perfect video that goes by the waypoints `made`, where it was told to go by `asked`."""
    return record_of(film(made, frames=73)[0], commanded_poses=film(asked, frames=73, drawn=False)[1])


def test_idling_and_dashing_does_not_answer_a_slow_command():
    start, far, _ = TURN_AND_BACK
    found = commanded([start] * 4 + [far] + [start] * 4, TURN_AND_BACK)
    assert found.verdict == "disobeyed" and found.metrics[RECALL].raw < 0.1


def test_skipping_a_pause_does_not_answer_it():
    start, far, _ = TURN_AND_BACK
    with_pause = [start, *[far] * 5, start]
    found = commanded([start, far, *[start] * 5], with_pause)
    assert found.verdict == "disobeyed" and found.metrics[RECALL].raw < 0.1
    assert commanded(with_pause, with_pause).metrics[RECALL].raw > 0.9


def test_the_score_is_what_its_rows_and_factors_give(rendered):
    outcome = one(rendered(behaviour="fades", half_life_seconds=40), RECALL)
    found = details(outcome)
    kept = sum(row["score"] * row["weight"] for row in found["revisits"])
    factors = found["share_tested"] * found["share_reached"] * found["share_of_turn_made"]
    assert 0.2 < outcome.raw == pytest.approx(kept * factors, abs=0.002)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=30, unique=True), st.integers(1, 40))
def test_rises_are_scipys_prominent_valleys(values, least):
    valleys = find_peaks(-np.array(values), prominence=least)[0]
    assert [rise.valley for rise in rises(np.array(values), least)] == valleys.tolist()
