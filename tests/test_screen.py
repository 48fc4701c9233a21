"""What is fixed to the screen earns no credit."""

import numpy as np
import pytest
from support import (
    ALIGNED,
    CLOSURE,
    COVISIBLE,
    FIDELITY,
    QUICK,
    RECALL,
    decode,
    details,
    encode,
    one,
    outcomes,
    raw,
    settings,
)

import worldatlas_eval as wa
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.synthetic.flaws import overlaid

pytestmark = pytest.mark.usefixtures("track_test_remembers")
METRICS = (*QUICK, RECALL, ALIGNED, COVISIBLE)


@pytest.mark.parametrize("behaviour", ["perfect", "forgets"])
@pytest.mark.parametrize("flaw", [{"overlays": True}, {"letterbox": 0.15}], ids=["overlays", "letterbox"])
def test_it_moves_no_score(rendered, behaviour, flaw):
    clean, flawed = (raw(rendered(behaviour=behaviour, **changes), METRICS) for changes in ({}, flaw))
    assert flawed == pytest.approx(clean, abs=0.04)


def test_the_published_rules_give_it_credit_and_the_default_none(rendered, dino_weights):
    options = {"resources": Resources("cpu"), "max_scored_pairs": 4, "texture_model": None}
    clean = one(rendered(behaviour="forgets"), FIDELITY, **options).raw
    for flaw in ({"overlays": True}, {"letterbox": 0.3}):
        video = rendered(behaviour="forgets", **flaw)
        assert (found := one(video, FIDELITY, **options).raw) == pytest.approx(clean, abs=0.04)
        assert one(video, FIDELITY, ignore_overlays=False, **options).raw > found + 0.01


@pytest.mark.parametrize("loop", ["yaw_loop_360", "dolly_loop"])
def test_the_overlays_are_found_and_recorded(rendered, loop):
    video = rendered(loop, overlays=True, letterbox=0.125)
    drawn = overlaid(np.zeros((144, 256, 3), np.uint8), 0).any(axis=2)
    scenery = wa.analyze_memory_rollout(video).screen.scenery((256, 180))
    assert not scenery[:18].any() and not scenery[-18:].any()
    assert scenery[18:-18][drawn].mean() < 0.1 and scenery[18:-18][~drawn].mean() > 0.85
    found = details(one(video, CLOSURE))["screen"]
    assert found["crop"] == pytest.approx([0, 0.1, 0, 0.1], abs=0.01) and len(found["overlays"]) >= 2


@pytest.mark.parametrize("behaviour", ["frozen", "perfect", "never_returns"])
@pytest.mark.parametrize("loop", ["yaw_loop_180", "dolly_loop"])
def test_a_still_or_clean_video_has_none(rendered, loop, behaviour):
    assert wa.analyze_memory_rollout(rendered(loop, behaviour)).screen.is_plain


def test_an_avatar_that_sways_is_found(rendered, tmp_path):
    pictures = np.array(decode(rendered("yaw_loop_360", frames=241, fps=4)))
    avatar = pictures[0, 40:110, 20:50, ::-1].copy()
    for number, picture in enumerate(pictures):
        picture[70:140, 113 + round(3 * np.sin(number / 9)) :][:, :30] = avatar
    scenery = wa.analyze_memory_rollout(encode(tmp_path / "a.mp4", pictures, fps=4)).screen.scenery((256, 144))
    assert scenery[75:135, 118:138].mean() < 0.05 and scenery.mean() > 0.85


def test_crop_in_the_config_overrides_it(rendered):
    video = rendered(behaviour="forgets", overlays=True)
    screen = wa.analyze_memory_rollout(video, settings(crop=(0, 0.25, 0.5, 0))).screen
    assert np.array_equal(np.argwhere(screen.scenery((8, 4)))[[0, -1]], [[1, 0], [3, 3]]) and screen.overlay is None
    whole, found = (outcomes(video, [ALIGNED], crop=crop)[ALIGNED] for crop in ((0, 0, 0, 0), None))
    assert whole.raw > 0.07 > 0.04 > found.raw
