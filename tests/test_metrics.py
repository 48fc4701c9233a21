"""Scores against rendered truth, and against the reference scorer."""

import json
import shutil
from contextlib import nullcontext

import cv2
import msgspec
import numpy as np
import pytest
import reference_scorer
from remembered import remembering
from support import (
    ALIGNED,
    CLOSURE,
    CONSISTENCY,
    COVISIBLE,
    FIDELITY,
    GATE,
    HALF_LIFE,
    PROBE,
    RENDERING,
    SCENE,
    details,
    one,
    outcomes,
    raw,
    rewrite,
    settings,
    sidecars,
)

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS
from worldatlas_eval.core.registry import metrics_of
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.readers.frames import ArrayVideo
from worldatlas_eval.readers.track import Track
from worldatlas_eval.readers.video import Video
from worldatlas_eval.rollout.frame_pass import FramePass, KeptFrames
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.suites.memory_loop.journey import trace_journey
from worldatlas_eval.suites.memory_loop.metrics import half_life
from worldatlas_eval.synthetic import Rollout
from worldatlas_eval.synthetic.behaviours import estimated_poses

pytestmark = pytest.mark.usefixtures("track_test_remembers")
# The reference scorer has none of these.
AS_PUBLISHED = {"closure_max_rotation_degrees": 0, "closure_max_translation_ratio": 0, "half_life_confirmed": False}
OFFICIAL = (GATE, FIDELITY, SCENE, CLOSURE, RENDERING, HALF_LIFE, CONSISTENCY)
OVERLAP_F1 = remembering(reference_scorer.overlap_f1, 20)  # the two configs mostly give it the same clouds


def thumbnails(crops):
    return [cv2.resize(crop, (6, 6), interpolation=cv2.INTER_AREA).ravel() - 110.0 for crop in crops]


class Thumbnails(Resources):
    """A quick stand-in for DINOv2, where the test is about something else."""

    def __init__(self):
        super().__init__()
        self.embedded = 0

    def model(self, network, settings):
        pass

    def features(self, network, model, prepared, items):
        self.embedded += len(items)
        return thumbnails(map(prepared, items))


def assert_agrees(found, expected):
    assert {name: outcome.raw for name, outcome in found.items()} == pytest.approx(expected["scores"], abs=2e-4)
    pairs = details(found[FIDELITY])
    assert [[pair["first_index"], pair["revisit_index"]] for pair in pairs["per_pair"]] == expected["pairs"]
    assert pairs["pair_source"] == expected["pair_source"]
    assert details(found[SCENE])["split_source"] == expected["split_source"]


@pytest.mark.parametrize("config", ["default", "worldatlas"])
@pytest.mark.parametrize(
    ("loop", "behaviour"),
    list(zip(CAMERA_PATHS, ["relit", "fades", "perfect", "frozen", "never_returns", "forgets"], strict=True)),
)
def test_scores_equal_the_reference(rendered, monkeypatch, loop, behaviour, config):
    from worldatlas_eval.networks.dino import central_crop

    monkeypatch.setattr(reference_scorer, "overlap_f1", OVERLAP_F1)
    video = rendered(loop, behaviour)
    expected = reference_scorer.score_video(
        video, config == "worldatlas", 24, True, embed=lambda frames: thumbnails(map(central_crop, frames))
    )
    assert_agrees(
        outcomes(video, OFFICIAL, config=config, resources=Thumbnails(), texture_model=None, **AS_PUBLISHED), expected
    )


def test_scores_equal_the_reference_with_the_real_network(rendered, fp32):
    video = rendered("dolly_loop", "fades", half_life_seconds=40)
    expected = reference_scorer.score_video(video, most_pairs=6, with_consistency=True)
    assert expected["scores"][HALF_LIFE] is not None
    assert_agrees(outcomes(video, OFFICIAL, resources=fp32, max_scored_pairs=6, **AS_PUBLISHED), expected)


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_only_a_real_loop_passes_the_gate(loop):
    for seed in range(10):
        for behaviour, passes in (("perfect", True), ("frozen", False), ("never_returns", False)):
            poses, rows = estimated_poses(Rollout(loop, behaviour, seed)), np.arange(481)
            journey = trace_journey(Track(poses, rows, "test", rows, 481), 481, 8, 1 + seed / 2, settings())
            assert journey.gate_passed is passes


def test_a_failed_gate_names_its_half_and_blocks_nothing(rendered):
    for behaviour, failed in (("frozen", ["departure", "return"]), ("never_returns", ["return"])):
        found = outcomes(rendered(behaviour=behaviour))
        assert (found[GATE].raw, details(found[GATE])["failed"]) == (0, failed)
        assert {outcome.status for outcome in found.values()} == {"official"}
        assert details(found[SCENE])["split_source"] == "temporal_midpoint_fallback"
        assert details(found[CLOSURE])["pair_source"] == "nearest_pose_fallback"


def test_each_planted_fault_lowers_the_metric_meant_for_it(rendered):
    perfect, relit, forgets = (raw(rendered(behaviour=one)) for one in ("perfect", "relit", "forgets"))
    assert min(perfect.values()) > 0.6
    assert relit[RENDERING] < 0.5 and relit[SCENE] == perfect[SCENE]
    assert forgets[CLOSURE] < 0.1 and forgets[SCENE] < 0.8


def test_a_still_video_has_consistency_065_and_no_half_life(rendered):
    found = outcomes(rendered(behaviour="frozen"), [CONSISTENCY, HALF_LIFE], resources=Thumbnails())
    assert found[CONSISTENCY].raw == pytest.approx(0.65, abs=0.005)
    assert (found[HALF_LIFE].raw, found[HALF_LIFE].reason.code) == (None, "no_decay")


def test_sky_does_not_hide_a_replaced_room(place):
    video = place(behaviour="forgets")
    rewrite(sidecars(video) / "depth_metric.npy", lambda depth: np.where(np.arange(144)[:, None] < 12, 400, depth))
    assert one(video, SCENE).raw < 0.8
    assert one(video, SCENE, config="worldatlas").raw > 0.95


def test_the_mask_decides_which_depth_counts(place):
    video = place()
    path, mask = sidecars(video) / "depth_metric.npy", np.ones((61, 144, 256), bool)
    mask[31:, :70] = False
    np.savez_compressed(sidecars(video) / "depth_valid_mask.npz", mask=mask)
    masked = one(video, SCENE).raw
    rewrite(path, lambda depth: np.where(mask, depth, np.nan))
    (sidecars(video) / "depth_valid_mask.npz").unlink()
    assert masked == one(video, SCENE).raw < 0.95


def test_all_metrics_share_one_pass_and_embed_each_frame_once(rendered, monkeypatch, tmp_path):
    reads, play = [], Video.play
    monkeypatch.setattr(
        Video, "play", lambda video, numbers, *rest: reads.append(set(numbers)) or play(video, numbers, *rest)
    )
    services = Thumbnails()
    found = outcomes(rendered(), wa.all_metrics(), resources=services)
    assert len([numbers for numbers in reads if numbers - {0}]) == 1
    paired = {pair[end] for pair in details(found[FIDELITY])["per_pair"] for end in ("first_frame", "revisit_frame")}
    assert services.embedded == len(paired | {0, 16, 33, 44, 60})
    reads.clear()
    outcomes(shutil.copy(rendered(), tmp_path), wa.all_metrics(), resources=services)
    assert len([numbers for numbers in reads if numbers - {0}]) == 1


def test_damage_that_only_one_consumer_meets_costs_no_other():
    class Damaged(ArrayVideo):
        def play(self, numbers, begin, take):
            if 2 in numbers:
                raise wa.NotApplicable("invalid_input", "frame 2 is damaged")
            super().play(numbers, begin, take)

    for order in (1, -1):
        frame_pass, spared, hit = (
            FramePass(Damaged(np.zeros((4, 2, 2, 3), np.uint8), 1)),
            KeptFrames({0, 3}),
            KeptFrames({2}),
        )
        frame_pass.announce(spared), frame_pass.announce(hit)
        for consumer in (spared, hit)[::order]:
            with pytest.raises(wa.NotApplicable) if consumer is hit else nullcontext():
                frame_pass.feed(consumer)
        assert list(spared.frames) == [0, 3]


@pytest.mark.parametrize(
    ("loop", "behaviour", "words"),
    [
        ("dolly_loop", "forgets", "already lost"),
        ("yaw_loop_360", "perfect", "no worse than the first"),
        ("yaw_loop_180", "relit", "no worse than the first"),
    ],
)
def test_a_half_life_needs_the_aligned_comparison_to_fall_too(rendered, loop, behaviour, words):
    # A circuit has enough pairs for a fit only at a higher frame rate.
    outcome = one(rendered(loop, behaviour, frames=481, fps=8), HALF_LIFE, resources=Thumbnails())
    assert outcome.reason.code == "no_decay" and words in outcome.reason.message


def test_a_half_life_that_rounding_would_change_is_not_given(rendered, monkeypatch):
    video = rendered(behaviour="fades", half_life_seconds=60)
    gaps = np.array([pair.gap_seconds for pair in wa.analyze_memory_rollout(video).pairs])

    def under(fall):
        fidelity = 0.5 + fall * 0.5 ** ((gaps - gaps.min()) / 20)
        monkeypatch.setattr(half_life, "fidelity_by_pair", lambda rollout: {"score": fidelity})
        return one(video, HALF_LIFE, resources=Thumbnails())

    assert under(0.4).raw == pytest.approx(20 / 60, abs=0.01)
    assert "rounding alone" in under(0.035).reason.message


@pytest.mark.parametrize("config", ["default", "worldatlas"])
def test_every_metric_reads_only_what_it_declares(rendered, config):
    video, names = rendered("dolly_loop", "fades", half_life_seconds=40), metrics_of("memory_loop")
    found = outcomes(video, names, config=config, resources=Thumbnails(), texture_model=None)
    assert {name: outcome.reason.code for name, outcome in found.items() if outcome.transient} == {}


def test_a_bug_in_one_metric_leaves_the_others(rendered, monkeypatch):
    monkeypatch.setattr("worldatlas_eval.imaging.matching.sift_features", lambda *_: 1 / 0)
    found = outcomes(rendered())
    assert found.pop(CLOSURE).reason.code == "backend_failed"
    assert {outcome.status for outcome in found.values()} == {"official"}


def test_the_probe_prefers_named_clouds_then_a_bundle_then_actions(place):
    video = place()
    options = {"alignment": "none", "distance_threshold": 0.1}

    def probe(**more):
        outcome = one(video, PROBE, **options, **more)
        assert outcome.status == "experimental"
        return outcome.raw, details(outcome)["split_source"]

    assert probe()[1] == "action_boundary"
    np.savez(video.with_name(f"{video.stem}_scene_memory.npz"), pobs=np.eye(3), prev=np.eye(3))
    assert probe() == (1, "bundled_clouds")
    (video.parent / "a.txt").write_text("0 0 0\n1 0 0\n")
    np.savez(video.parent / "b.npz", points=[[0, 0, 0.01], [2, 0, 0]])
    named = {"observation_point_cloud_path": "a.txt", "revisit_point_cloud_path": "b.npz"}
    assert probe(sample=Sample(sample_id="x", **named)) == (0.5, "explicit_clouds")
    video.with_name(f"{video.stem}_actions.json").write_text(json.dumps(named))
    assert probe() == (0.5, "explicit_clouds")


@pytest.mark.parametrize(
    ("payload", "cut"),
    [
        (None, 35),  # the id's loop: 6 of 12 steps, of ceil(61 / 12) = 6 frames each; round(36 / 61 * 60)
        ({"actions": ["a", "b", "b"], "frames_per_action": 10}, 10),
        ({"actions": ["a", "a", "b"]}, 41),
        ({"actions": ["a", "a"]}, 30),
        ({"actions": ["a", "b"], "frames_per_action": 100}, 30),
        ({"frame_actions": [{"move": "w", "view": "l", "t": n} for n in range(20)] + [{"move": "w", "view": "r"}]}, 20),
        ({"frame_actions": ["forward"] * 5 + ["Forward."] * 5 + ["back"]}, 10),
        ({"keyboard_condition": [[1, 0]] * 61, "mouse_condition": [[0, 0]] * 15 + [[0, 1]]}, 15),
    ],
)
def test_the_probe_cuts_where_the_first_action_ends(place, payload, cut):
    video = place()
    if payload:
        (video.parent / "_actions").mkdir()
        text = "\ufeff" + json.dumps(payload, indent=1).replace("\n", "\r\n")
        (video.parent / "_actions" / f"{video.stem}_actions.json").write_bytes(text.encode())
    assert details(one(video, PROBE))["split_index"] == cut


@pytest.mark.parametrize("loop", CAMERA_PATHS)
def test_the_viewpoint_free_metrics_tell_memory_from_forgetting_on_every_loop(rendered, loop):
    perfect = outcomes(rendered(loop), [ALIGNED, COVISIBLE])
    assert perfect[ALIGNED].raw >= 0.9 and perfect[COVISIBLE].raw >= 0.95
    assert {outcome.status for outcome in perfect.values()} == {"experimental"}
    assert details(perfect[COVISIBLE])["common_visibility_conditioned"] is True
    if loop != "double_yaw_loop":
        replaced = raw(rendered(loop, "forgets"), [ALIGNED, COVISIBLE])
        assert replaced[ALIGNED] <= 0.6 and replaced[COVISIBLE] <= 0.85


def test_they_fall_as_more_objects_change(rendered):
    moved = [
        raw(rendered("yaw_loop_180", "moves_objects", amount=share), [ALIGNED, COVISIBLE]) for share in (0.2, 0.6, 1)
    ]
    for metric in (ALIGNED, COVISIBLE):
        assert moved[0][metric] > moved[1][metric] > moved[2][metric]
    repainted = raw(rendered("yaw_loop_180", "repaints_objects"), [ALIGNED, COVISIBLE])
    assert repainted[ALIGNED] < 0.85 and repainted[COVISIBLE] > 0.99


@pytest.mark.parametrize("metres", [-0.7, 0.7])
def test_a_moved_wall_is_not_excused_as_occlusion(rendered, metres):
    found = outcomes(rendered("dolly_loop", "moves_walls", amount=metres), [ALIGNED, COVISIBLE])
    assert max(details(found[COVISIBLE])[side] for side in ("retention", "precision")) < 0.8
    assert details(found[ALIGNED])["comparable_share"] > 0.9 and found[ALIGNED].raw < 0.8


def test_refinement_mends_small_pose_errors_and_cannot_explain_large_ones(place):
    from scipy.spatial.transform import Rotation

    video = place()
    true = np.load(sidecars(video) / "poses_c2w.npy")

    def with_tilt(degrees):
        poses = true.copy()
        poses[31:, :3, :3] = poses[31:, :3, :3] @ Rotation.from_euler("x", degrees, degrees=True).as_matrix()
        np.save(sidecars(video) / "poses_c2w.npy", poses)
        return one(video, ALIGNED, refuse_wrong_tracks=False, accept_jump_cuts=True).raw

    assert min(with_tilt(1), with_tilt(8)) > 0.95 and with_tilt(22) < 0.6


def test_aligned_fidelity_needs_no_depth_and_no_intrinsics(place):
    for video in (place("turn", "yaw_loop_360"), place("walk", "dolly_loop")):
        for name in ("depth_metric.npy", "intrinsics.npy"):
            (sidecars(video) / name).unlink()
        assert one(video, ALIGNED).raw > 0.95
    assert one(video, ALIGNED, min_comparable_share=1).reason.code == "too_little_overlap"
    assert one(video, COVISIBLE).reason.code == "missing_depth"


def test_legs_that_share_too_little_are_not_scored(rendered):
    outcome = one(rendered("yaw_loop_360"), COVISIBLE, min_comparable_share=0.9)
    assert outcome.reason.code == "too_little_overlap"
    assert 0.1 < msgspec.json.decode(outcome.details)["comparable_share"] < 0.9
