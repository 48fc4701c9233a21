import math

import cv2
import numpy as np
import pytest
import reference_scorer
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.metrics import structural_similarity

from worldatlas_eval import UsageError, score_point_cloud_memory
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry import closure, revisits
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.clouds import TooFewPoints, sample_depth, voxel_means
from worldatlas_eval.geometry.motion import fit_motion
from worldatlas_eval.imaging import matching, ssim
from worldatlas_eval.imaging.levelling import grey_of
from worldatlas_eval.suites.memory_loop.decay import fit_decay

SEEDS = st.integers(0, 2**32 - 1)
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], float)
CAMERA = np.array([[300.0, 0, 160], [0, 300, 90], [0, 0, 1]])


def pose(rotation_vector=(0, 0, 0), centre=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), centre
    return matrix


def test_spread_rounds_half_to_even_and_never_repeats():
    assert spread(97, 12).tolist() == [0, 9, 17, 26, 35, 44, 52, 61, 70, 79, 87, 96]
    assert spread(6, 3).tolist() == [0, 2, 5]
    assert spread(3, 12).tolist() == [0, 1, 2]


@given(SEEDS, st.integers(2, 700), st.sampled_from([0.0, 0.002, 0.05]))
def test_the_pruned_search_finds_the_pairs_of_a_full_table(seed, count, noise):
    rng = np.random.default_rng(seed)
    phase = np.linspace(0, rng.uniform(1, 20), count)[:, None] * rng.uniform(0.5, 1.5, 6) ** rng.integers(2)
    wander = np.sin(phase) * rng.uniform(0, 2, 6) + rng.normal(0, noise, (count, 6))
    poses = np.array([pose(row[:3], row[3:]) for row in wander], np.float32).astype(float)
    frames = np.cumsum(rng.integers(1, 4, count))
    expected = list(reference_scorer.every_revisit(reference_scorer.distance_table(poses, 0.25), frames, 10))

    space = revisits.PoseSpace(poses, 0.25, 1.0)
    strict, nearest = revisits.find_pairs(space, frames, 10, 1.0, 0.15, 3 * 0.15)

    assert [(pair.first, pair.revisit) for pair in nearest] == [(one.earlier, one.later) for one in expected]
    assert [(pair.revisit, space.peak(pair)) for pair in strict] == [
        (e.later, e.farthest) for e in expected if e.strict
    ]
    thinned = reference_scorer.scored_revisits(expected, 24)
    assert [pair.revisit for pair in revisits.thin_by_gap(nearest, 24)] == [one.later for one in thinned]


def test_equal_poses_pair_with_the_first_row():
    space = revisits.PoseSpace(np.tile(np.eye(4), (300, 1, 1)), 0, 1.0)
    strict, nearest = revisits.find_pairs(space, np.arange(300), 30, 1.0, 0.15, 0.45)
    assert not strict
    assert [(pair.first, pair.revisit) for pair in nearest] == [(0, row) for row in range(30, 300)]


def test_the_search_never_holds_a_table_of_all_rows():
    import tracemalloc

    angles = np.linspace(0, 4 * np.pi, 8000)
    poses = np.tile(np.eye(4), (8000, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(np.outer(angles, [0, 1, 0])).as_matrix()
    tracemalloc.start()
    strict, _ = revisits.find_pairs(revisits.PoseSpace(poses, 0.25, 1.0), np.arange(8000), 24, 1.0, 0.15, 0.45)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert strict
    assert peak < 8000**2 / 2  # a table of float64 would take 16 times this


def test_ssim_equals_scikit_image_inside_and_a_mirrored_filter_everywhere():
    x = skimage.data.coffee()  # tall enough for several strips
    y = np.clip(np.roll(x, 2, axis=1) * 0.9 + np.random.default_rng(0).normal(0, 8, x.shape), 0, 255).astype(np.uint8)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    expected = structural_similarity(x, y, full=True, **options)[1].mean(axis=2)
    np.testing.assert_allclose(ssim.ssim_map(x, y)[5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-3)

    def blur(image):
        return ndimage.gaussian_filter(image, (1.5, 1.5, 0), mode="mirror", radius=(5, 5, 0))

    a, b = x.astype(float), y.astype(float)
    ma, mb = blur(a), blur(b)
    above = (2 * ma * mb + 6.5025) * (2 * (blur(a * b) - ma * mb) + 58.5225)
    below = (ma**2 + mb**2 + 6.5025) * (blur(a * a) - ma**2 + blur(b * b) - mb**2 + 58.5225)
    assert ssim.ssim_map(x, y).mean(dtype=float) == pytest.approx((above / below).mean(), abs=1e-6)
    assert ssim.ssim_map(x, x).mean(dtype=float) == 1


def test_matches_equal_those_of_brute_force():
    left, right, _ = skimage.data.stereo_motorcycle()
    a, b = (matching.sift_features(grey_of(picture)) for picture in (left, right))
    found = matching.good_matches(a, b)
    p, q, _ = reference_scorer.matched_pixels(left, right)
    assert len(found[0]) == 400
    np.testing.assert_array_equal(np.hstack(found), np.vstack([p[:2], q[:2]]).T)


def test_known_cloud_answers():
    score = score_point_cloud_memory(
        [[0, 0, 0], [1, 0, 0]], [[0, 0, 0.01], [2, 0, 0]], alignment="none", distance_threshold=0.1
    )
    assert (score.f1, score.retention, score.precision) == (0.5, 0.5, 0.5)
    near, far = (score_point_cloud_memory(SQUARE, SQUARE + np.array([shift, 0, 0])) for shift in (0.03, 1))
    assert (near.alignment.outcome, near.f1) == ("accepted", 1)
    assert far.alignment.outcome.startswith("rejected")
    np.testing.assert_array_equal(far.revisit, SQUARE + np.array([1, 0, 0]))
    assert score_point_cloud_memory(SQUARE, SQUARE + 5, alignment="none").f1 == 0
    assert score_point_cloud_memory(SQUARE, SQUARE + 5, alignment="none", centroid_align=True).f1 == 1


@pytest.mark.parametrize(("degrees", "outcome"), [(4, "accepted"), (14, "rejected_rotation")])
def test_icp_undoes_a_small_turn_and_no_more(degrees, outcome):
    cloud = np.random.default_rng(0).normal(size=(60, 3))
    score = score_point_cloud_memory(cloud, Rotation.from_euler("z", degrees, degrees=True).apply(cloud))
    assert score.alignment.outcome == outcome
    assert score.alignment.rotation_degrees == pytest.approx(degrees, abs=1e-3)


def test_clouds_lose_their_non_finite_points_and_need_some_left():
    assert score_point_cloud_memory(np.vstack([SQUARE, [[np.nan, 0, 0]]]), SQUARE).f1 == 1
    with pytest.raises(UsageError, match="shape"):
        score_point_cloud_memory(SQUARE.T, SQUARE.T)
    with pytest.raises(TooFewPoints, match="revisit cloud has 2"):
        score_point_cloud_memory(SQUARE, [[0, 0, 0], [1, 0, 0], [np.inf, 0, 0]])


def test_voxels_average_the_cells_of_a_grid_through_the_origin():
    means = voxel_means(np.array([[0.1, 0.1, 0.1], [0.3, 0.1, 0.3], [-0.1, 0.1, 0.1]]), 0.5)
    np.testing.assert_allclose(means, [[-0.1, 0.1, 0.1], [0.2, 0.1, 0.2]])


def test_back_projection_keeps_the_sign_of_a_focal_length():
    depth = np.array([[np.nan, 2], [4, np.nan]], np.float32)
    points, z = sample_depth(depth, np.array([[2, 0, 0], [0, -2, 0], [0, 0, 1.0]]), pose(centre=(10, 0, 0)), 4096)
    np.testing.assert_allclose(points, [[11, 0, 2], [10, -2, 4]])
    assert z.tolist() == [2, 4]


def test_scaling_a_camera_keeps_the_centre_of_the_picture():
    centred = np.array([[100, 0, 49.5], [0, 100, 29.5], [0, 0, 1]])
    np.testing.assert_allclose(on_grid(centred, (100, 60), (50, 20)), [[50, 0, 24.5], [0, 100 / 3, 9.5], [0, 0, 1]])


def seen_from(camera_pose, points):
    vector, _ = cv2.Rodrigues(camera_pose[:3, :3].T)
    pixels, _ = cv2.projectPoints(points, vector, -camera_pose[:3, :3].T @ camera_pose[:3, 3], CAMERA, None)
    return closure.MatchedView(pixels[:, 0], camera_pose, CAMERA)


def test_closure_errors_are_zero_for_true_geometry_and_equal_a_planted_slip():
    points = np.random.default_rng(0).uniform((-1, -1, 3), (1, 1, 6), (40, 3))
    a, turned, stepped = (seen_from(p, points) for p in (pose(), pose((0, 0.1, 0)), pose(centre=(0.5, 0, 0))))
    assert closure.turn_error(a, turned, 12) == pytest.approx(0, abs=1e-9)
    assert closure.parallax_errors(a, turned, 12) is None
    assert closure.turn_error(a, turned, 41) is None
    slipped = closure.parallax_errors(
        a, closure.MatchedView(stepped.points + np.array([0, 3]), stepped.pose, CAMERA), 12
    )
    assert (slipped.epipolar, slipped.reprojection, slipped.share_in_front) == pytest.approx((3, 1.5, 1), abs=0.01)
    wrong_way = closure.MatchedView(stepped.points, pose(centre=(-0.5, 0, 0)), CAMERA)
    assert closure.parallax_errors(a, wrong_way, 12).share_in_front == 0


@given(st.floats(7, 40), st.floats(0.2, 0.5), st.floats(0.1, 0.5))
def test_a_planted_decay_is_recovered(half_life, amplitude, floor):
    gaps = np.linspace(1, 40, 24)
    fit = fit_decay(gaps, amplitude * 0.5 ** (gaps / half_life) + floor)
    assert fit.half_life_seconds == pytest.approx(half_life, rel=0.08)
    assert fit.r_squared > 0.99


def test_a_rise_is_no_decay_and_a_zero_is_no_crash():
    gaps = np.arange(1.0, 9)
    assert fit_decay(gaps, gaps / 10) is None
    assert math.isfinite(fit_decay(gaps, np.array([0.9, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0])).tau_seconds)


@given(SEEDS)
def test_a_motion_is_recovered_though_a_fifth_of_the_points_move(seed):
    rng = np.random.default_rng(seed)
    points, motion = rng.uniform((-2, -1, 2), (2, 1, 6), (100, 3)), pose(rng.normal(0, 0.03, 3), rng.normal(0, 0.1, 3))
    seen = points @ motion[:3, :3].T + motion[:3, 3]
    seen[:20, 0] += 0.4
    found, _ = fit_motion(points / points[:, 2:], 1 / points[:, 2], seen / seen[:, 2:], np.eye(4), 1e-4)
    np.testing.assert_allclose(found, motion, atol=1e-3)


def test_sift_does_not_depend_on_the_number_of_threads():
    found, before = [], cv2.getNumThreads()
    for threads in (1, 4):
        cv2.setNumThreads(threads)
        found.append(matching.sift_features(skimage.data.camera()))
    cv2.setNumThreads(before)
    np.testing.assert_array_equal(found[0].points, found[1].points)
    np.testing.assert_array_equal(found[0].descriptors, found[1].descriptors)
