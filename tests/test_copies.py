"""A video is known by its pictures."""

import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from in_process import SMALL, no_workers
from support import GATE, decode, encode

import worldatlas_eval as wa
from worldatlas_eval.core import likeness


def saved(results, name, frames, *how, **options):
    (results / name).parent.mkdir(parents=True, exist_ok=True)
    return encode(results / name, frames, *how, **options)


def board_of(results, out, **options):
    with no_workers():
        wa.score(results, out=out, **{"metrics": GATE} | options)
    return wa.leaderboard(out)


def test_a_video_saved_again_is_a_copy_and_a_like_one_is_not(rendered, results, out):
    best, forgets = (decode(rendered(behaviour=name))[::4] for name in ("perfect", "forgets"))
    larger = [cv2.resize(frame, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC) for frame in best]
    shaken = [np.roll(best[0], number % 2, axis=1) for number in range(len(best))]
    saved(results, "copier/a.mp4", best), saved(results, "copier/b.mkv", best, "ffv1", "bgr0")
    saved(results, "copier/c.mov", larger, options={"crf": "28"})
    saved(results, "honest/a.mp4", forgets), saved(results, "honest/b.mp4", shaken)
    saved(results, "honest/c.mp4", [*best[:-1], forgets[-1]])
    saved(results, "third/b.mkv", shaken), saved(results, "third/c.mkv", [best[0]] * len(best))
    board = board_of(results, out)
    assert [(one.model, one.cause, one.samples) for one in board.left_out] == [("copier", "copy", ["a", "c"])]
    assert [one.samples for one in board.identical_videos] == [{"copier": ["a", "b", "c"]}]


@pytest.mark.parametrize("behaviour", ["fades", "moves_objects", "repaints_objects"])
def test_models_that_take_one_path_through_one_room_are_no_copies(rendered, behaviour):
    videos = (rendered(behaviour=name, **SMALL) for name in ("perfect", behaviour))
    assert likeness.originals([wa.analyze_memory_rollout(video).facts.sketch for video in videos]) == [0, 1]


@pytest.mark.parametrize(
    "options",
    [{}, {"suite": "reference", "metrics": "psnr"}, {"suite": "reference", "metrics": "psnr", "context_frames": 2}],
)
def test_a_submission_that_is_the_reference_is_named_and_never_drawn(rendered, results, out, tmp_path, options):
    truth, forgets = (decode(rendered(behaviour=name))[::4] for name in ("perfect", "forgets"))
    original, start = saved(tmp_path, "truth/x.mp4", truth), options.get("context_frames", 0)
    saved(results, "remuxed/x.mkv", truth[start:]), saved(results, "honest/x.mp4", forgets[start:])
    (results / "same").mkdir()
    shutil.copy(original, results / "same")
    board = board_of(results, out, reference=original.parent, **options)
    assert board.copies_of_reference == {"remuxed": ["x"], "same": ["x"]}
    assert "remuxed has the reference itself" in board.notes[0]
    with no_workers():
        notices = wa.report(out, pictures="all").notices
    withheld = {notice.partition(",")[0] for notice in notices if "--ground-truth" in notice}
    assert withheld == {"remuxed", "same", "honest" if options else "truth"}


@given(st.lists(st.integers(0, 5), max_size=12), st.integers(0, 99))
def test_sketches_are_grouped_by_the_video_that_they_came_from(sources, seed):
    rng, shape = np.random.default_rng(seed), (likeness.SKETCH_FRAMES, np.prod(likeness.SKETCH_SIZE))
    videos = rng.integers(10, 240, (6, *shape))
    found = likeness.originals(
        [(videos[one] + rng.integers(-2, 3, shape)).astype(np.uint8).tobytes() for one in sources]
    )
    assert [found.index(one) for one in found] == [sources.index(one) for one in sources]
