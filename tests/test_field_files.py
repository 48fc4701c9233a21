"""Files as the field's tools write them give the clean score."""

import itertools
import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from support import CLOSURE, GATE, QUICK, RECALL, SCENE, cli, decode, details, one, outcomes, raw, sidecars
from vipe_files import write_vipe

import worldatlas_eval as wa
from worldatlas_eval.core.frame_files import numbered_pictures
from worldatlas_eval.core.manifest import load_manifest
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.readers.stills import Gif
from worldatlas_eval.run.plan import Inputs, find_work


@pytest.fixture
def video(place):
    return place("model", "palindrome_loop", "moves_objects")


@pytest.fixture
def clean(video):
    return raw(video)


@pytest.fixture
def arrays(video, clean):
    """Its sidecars, which are taken away."""
    found = [np.load(sidecars(video) / f"{name}.npy") for name in ("poses_c2w", "intrinsics", "depth_metric")]
    shutil.rmtree(video.parent / "annotations_vipe")
    return found


def as_frames(video, name="{}.png"):
    (folder := video.with_suffix("")).mkdir()
    for number, frame in enumerate(decode(video), 1):
        Image.fromarray(frame).save(folder / name.format(number), quality=97, compress_level=1)
    video.unlink()
    return folder


def scores(results, out, **options):
    (record,) = wa.score(results, out=out, metrics=QUICK, **options).records()
    return record.as_dict()


@pytest.mark.parametrize(("name", "tolerance"), [("{}.png", 0.005), ("frame_v2_{:05d}.JPG", 0.03)])
def test_a_folder_of_frames(video, clean, results, out, name, tolerance):
    folder = as_frames(video, name)
    assert "16 fps is assumed" in wa.check(results, metrics=[GATE]).notices[0]
    for named in (results, folder):
        assert scores(named, out, fps=1) == pytest.approx(clean, abs=tolerance)
    assert wa.score(folder, out=out, metrics=QUICK, fps=1).computed == 0
    shutil.copy(folder / name.format(2), folder / name.format(1))
    assert wa.score(folder, out=out, metrics=[GATE], fps=1).computed == 1
    (folder / name.format(30)).unlink()
    assert "frames are missing between" in one(folder, GATE).reason.message


def test_a_frame_that_links_elsewhere_is_not_drawn(video, results, out, tmp_path):
    frame = as_frames(video) / "9.png"
    frame.symlink_to(frame.rename(tmp_path / "private.png"))
    scores(results, out, fps=1)
    assert "symbolic link" in wa.report(out).notices[0] and not list(out.rglob("*.jpg"))


def test_a_gif_even_if_its_writer_merged_equal_frames(video, clean, results, out):
    frames = [Image.fromarray(frame) for frame in decode(video)]
    frames[0].save(
        gif := video.with_suffix(".gif"), save_all=True, append_images=[frames[0], *frames[2:]], duration=1000
    )
    assert find_work(results, Inputs()).models[0].rollouts[0].files.video == str(video)
    video.unlink()
    found = wa.analyze_memory_rollout(gif).video
    assert (Image.open(gif).n_frames, found.frame_count, found.fps) == (60, 61, 1)
    assert scores(results, out) == pytest.approx(clean, abs=0.06)
    gif.write_bytes(gif.read_bytes()[:-9000])
    assert one(gif, GATE).reason.code == "invalid_input"


@pytest.mark.parametrize("tool", ["MegaSaM", "Depth Anything 3", "the same, camera-to-world"])
def test_an_archive_of_poses_and_depth_at_a_smaller_size(video, clean, arrays, tool):
    poses, cameras, depth = arrays
    cameras = on_grid(cameras, (256, 144), (128, 72))
    depth = np.array([cv2.resize(one, (128, 72), interpolation=cv2.INTER_NEAREST_EXACT) for one in depth])
    if tool == "MegaSaM":
        np.savez(video.with_suffix(".npz"), cam_c2w=poses, intrinsic=cameras[0], depths=depth)
    else:
        extrinsics = (np.linalg.inv(poses) if tool == "Depth Anything 3" else poses)[:, :3]
        np.savez_compressed(
            video.with_suffix(".npz"), extrinsics=extrinsics, intrinsics=cameras, depth=depth, conf=depth
        )
    assert raw(video) == pytest.approx(clean, abs=0.02)


def smaller(arrays):
    poses, cameras, depth = arrays
    depth = np.array([cv2.resize(one, (128, 70), interpolation=cv2.INTER_NEAREST_EXACT) for one in depth])
    return poses, on_grid(cameras, (256, 144), (128, 70)), depth


@pytest.mark.parametrize("tool", ["VGGT", "MapAnything", "MegaSaM, cut and refined"])
def test_other_networks_archives(video, clean, arrays, tool):
    poses, cameras, depth = smaller(arrays)
    if tool == "VGGT":
        saved = {"extrinsic": np.linalg.inv(poses)[:, :3], "intrinsic": cameras, "depth": depth[..., None]}
        np.savez(video.with_name(f"{video.stem}_predictions.npz"), pose_enc_list=None, **saved)
    elif tool == "MapAnything":
        saved = {"camera_poses": poses, "intrinsics": cameras, "depth_z": depth[..., None]}
        np.savez(video.with_suffix(".npz"), **{key: array[:, None] for key, array in saved.items()})
    else:
        for end, rows in (("droid", 20), ("sgd_cvd_hr", 61)):
            saved = {"cam_c2w": poses[:rows], "intrinsic": cameras[0], "depths": depth[:rows]}
            np.savez(video.with_name(f"{video.stem}_{end}.npz"), **saved)
    assert raw(video) == pytest.approx(clean, abs=0.03)
    assert not find_work(video.parent, Inputs()).notices


@pytest.mark.parametrize("key", ["local_points", "points"])
def test_pi3s_points_give_its_depth(video, clean, arrays, key):
    poses, cameras, depth = smaller(arrays)
    rays = np.dstack([*np.meshgrid(np.arange(128), np.arange(70)), np.ones((70, 128))]) @ np.linalg.inv(cameras[0]).T
    points = rays * depth[..., None]
    if key == "points":
        points = np.einsum("nij,nhwj->nhwi", poses[:, :3, :3], points) + poses[:, None, None, :3, 3]
    np.savez(video.with_suffix(".npz"), camera_poses=poses[None], **{key: points[None].astype(np.float32)})
    assert raw(video, fov=70) == pytest.approx(clean, abs=0.03)
    np.savez(video.with_suffix(".npz"), camera_poses=poses, **{key: points.reshape(-1, 3)})
    assert "(61, H, W, 3)" in one(video, SCENE).reason.message


def test_wbenchs_archive_has_a_stride_and_smaller_intrinsics(video, arrays):
    poses, cameras, _ = arrays
    (video.parent / "videos").mkdir(), (video.parent / "megasam").mkdir()
    small = cameras[0] * [[0.5], [0.5], [1]]
    small[:2, 2] = 64, 36
    np.savez(video.parent / "megasam" / f"{video.stem}.npz", cam_c2w=poses[::2], intrinsic=small, stride=2)
    found = wa.analyze_memory_rollout(video := video.rename(video.parent / "videos" / video.name))
    assert found.track.frames.tolist() == list(range(0, 61, 2)) and raw(video, [GATE]) == {GATE: 1}
    np.testing.assert_allclose(found.cameras[0], cameras[0], atol=1.1)


@pytest.mark.parametrize("config", ["default", "worldatlas"])
@pytest.mark.parametrize("rows", [np.s_[::24], np.s_[::30], np.rint(np.linspace(0, 60, 25)).astype(int)])
def test_an_archive_of_some_frames_is_not_taken_for_the_videos_start(video, arrays, config, rows):
    poses, cameras, depth = (array[rows] for array in arrays)
    np.savez(video.with_suffix(".npz"), extrinsics=np.linalg.inv(poses), intrinsics=cameras, depth=depth)
    reason = one(video, SCENE, config=config, fps=24).reason
    assert reason.code == "ambiguous_input" and "frame_indices" in reason.message and "convention" not in reason.message
    assert ("one frame a second" in reason.message) == (len(poses) == 3)


def test_worldmems_archive_is_no_track(video, arrays):
    np.savez(video.with_suffix(".npz"), actions=np.zeros((61, 8)), poses=np.zeros((61, 5)))
    assert one(video, GATE).reason.code == "missing_poses" and not find_work(video.parent, Inputs()).notices


def tum_columns(poses):
    values = [np.arange(len(poses)) + 0.001, *poses[:, :3, 3].T, *Rotation.from_matrix(poses[:, :3, :3]).as_quat().T]
    return pd.DataFrame(dict(zip(["timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw"], values, strict=True)))


@pytest.mark.parametrize("options", [{"sep": " ", "na_rep": "nan", "header": False}, {}])
@pytest.mark.parametrize("kept", [61, 60])
def test_rows_in_which_tracking_was_lost_are_left_out(video, arrays, options, kept):
    table = tum_columns(arrays[0])[:kept]
    table.iloc[[0, 20, 21], 1:] = np.nan
    table.to_csv(video.with_name(f"{video.stem}_poses.csv"), index=False, **options)
    track = wa.analyze_memory_rollout(video).track
    assert track.frames.tolist() == [frame for frame in range(kept) if frame not in (0, 20, 21)]
    np.testing.assert_allclose(track.poses, arrays[0][track.frames], atol=1e-5)
    assert (found := one(video, GATE)).raw == 1 and details(found)["poses_lost"] == 3


@pytest.mark.parametrize(
    "names",
    [
        "timestamp tx ty tz qx qy qz qw",
        "Frame X Y Z QX QY QZ QW",
        "time pose.position.x pose.position.y pose.position.z orientation.x orientation.y orientation.z orientation.w",
        "t[s] p_RS_R_x[m] p_RS_R_y[m] p_RS_R_z[m] q_RS_x q_RS_y q_RS_z q_RS_w",
    ],
)
def test_named_columns_in_any_order(rendered, tmp_path, names):
    poses = np.load(sidecars(source := rendered("square_loop")) / "poses_c2w.npy")
    video, table = shutil.copy(source, tmp_path / "x.mp4"), tum_columns(poses).set_axis(names.split(), axis=1)
    for seed in range(4):
        shuffled = table.assign(score=0.5, file="a.png").sample(frac=1, axis=1, random_state=seed)
        shuffled.to_csv(tmp_path / "x_trajectory.csv", index=seed % 2 == 1, sep=",,;\t"[seed])
        np.testing.assert_allclose(wa.analyze_memory_rollout(video).track.poses, poses, atol=1e-5)


@pytest.mark.parametrize("name", ["frame_{n:04d}_seed42.png", "v2_{n}_512x288.png", "{n}_seed{noise}.png"])
def test_the_number_that_counts_frames_need_not_be_the_last(tmp_path, name):
    names = [name.format(n=n, noise=n * 7919 % 101) for n in range(12)]
    for one_name in names:
        (tmp_path / one_name).touch()
    assert numbered_pictures(tmp_path) == [(n, str(tmp_path / names[n])) for n in range(12)]


@pytest.mark.parametrize(
    "layout",
    [
        {"ours": "a", "ours_v2": "a"},
        {"ours": "a b", "ours_v2": "a b", "base": "a b"},
        {"ours": "room_1 hall_1", "ours_v2": "room_1 hall_1", "ours_v2_big": "room_1 hall_1"},
        {"ours": "a b c", "ours_v2": "a", "base": "a b c"},
        {"my_model": "room_1 hall_1", "other_net": "room_1 hall_1"},
        {"ours_v1": "memory-yaw_loop_180-x_1", "ours_v2": "memory-yaw_loop_180-x_1"},
        {"ours": "room_1 hall_1 yard_1", "base": "room_1 hall_1"},
        {"ours": "room living_room yard", "base": "room living_room yard"},
    ],
)
def test_a_pattern_finds_where_a_models_name_ends(results, tmp_path, layout):
    results.mkdir()
    for model, samples in layout.items():
        for sample in samples.split():
            (results / f"{model}_{sample}.mp4").touch()
    listed = [{"sample_id": name} for name in {name for names in layout.values() for name in names.split()}]
    (manifest := tmp_path / "m.json").write_text(json.dumps(listed))
    for options in ({}, {"manifest": manifest}):
        found = planned(results, pattern="{model}_{sample}.mp4", **options)
        assert {model: {row[0] for row in rows if row[3]} for model, rows in found.items()} == {
            model: set(samples.split()) for model, samples in layout.items()
        }


def test_a_pattern_that_two_readings_fit_asks_for_a_manifest(results):
    results.mkdir()
    for name in itertools.product(("ours", "base"), ("_", "_night_"), ("a.mp4", "b.mp4")):
        (results / "".join(name)).touch()
    with pytest.raises(wa.UsageError, match="may be base's night_a, or base_night's a"):
        planned(results, pattern="{model}_{sample}.mp4")


def test_poses_with_no_intrinsics(video, clean, results, out):
    (sidecars(video) / "intrinsics.npy").unlink()
    given, guessed = outcomes(video, fov=70), outcomes(video)
    assert {name: found.raw for name, found in given.items()} == pytest.approx(clean, abs=1e-3)
    assert {name: found.raw for name, found in guessed.items()} == pytest.approx(clean, abs=0.03)
    assert [found[name].status for found in (given, guessed) for name in (GATE, CLOSURE)] == ["official"] * 3 + [
        "experimental"
    ]
    assert details(guessed[CLOSURE])["estimated_fov_degrees"] == pytest.approx(70, abs=3)
    assert one(video, CLOSURE, config="worldatlas").reason.code == "missing_intrinsics"
    summary = wa.score(results, out=out, metrics=QUICK).summaries["model"]
    assert summary.metrics[CLOSURE].mean is None and summary.provisional[CLOSURE].mean == guessed[CLOSURE].raw


@pytest.mark.parametrize("inner", ["", "rgb"])
def test_vipes_own_folder_as_results(video, clean, arrays, tmp_path, out, inner):
    folder = write_vipe(video, *arrays, np.arange(61), tmp_path / "my_run")
    (folder / "rgb").mkdir(exist_ok=True)
    shutil.copy(video, folder / "rgb")
    assert scores(folder / inner, out) == pytest.approx(clean, abs=0.01) and (out / "my_run").is_dir()


@pytest.mark.parametrize("key", ["latents", "arr_0"])
def test_latents_are_no_poses_and_poses_without_a_video_are_named(video, arrays, results, out, key):
    np.savez(video.with_suffix(".npz"), **{key: np.zeros((16, 4, 8, 8))})
    np.save(video.with_name("typo_poses.npy"), arrays[0]), np.savez(video.with_name("other.npz"), cam_c2w=arrays[0])
    run = wa.score(results, out=out, metrics=[GATE], estimate_poses=True)
    assert run.ok and run.records()[0].estimated_poses and "other.npz, typo_poses.npy" in run.notices[0]


def test_sidecars_beside_a_links_target_under_the_links_stem(video, clean):
    (video.parent.parent / "links").mkdir()
    (link := video.parent.parent / "links" / video.name).symlink_to(video.rename(video.with_name("output.mp4")))
    assert raw(link) == clean


@pytest.mark.parametrize("methods", [("gt", "ours"), ("wan", "cosmos")])
def test_scenes_that_are_taken_for_models_are_noticed(rendered, results, methods):
    for seed in range(2):
        (results / f"scene {seed}").mkdir(parents=True)
        for method, behaviour in zip(methods, ("perfect", "forgets"), strict=True):
            shutil.copy(rendered(behaviour=behaviour, seed=seed), results / f"scene {seed}" / f"{method}.mp4")
    done = cli("check", results, "--metrics", RECALL)
    assert done.returncode == 1 and "--pattern '{sample}/{model}.mp4'" in done.stdout
    found = wa.check(results, metrics=[RECALL], pattern="{sample}/{model}.mp4")
    assert found.ok and [(one.model, len(one.samples)) for one in found.models] == [
        (name, 2) for name in sorted(methods)
    ]


def planned(results, **inputs):
    return {
        model.name: [
            (one.sample.sample_id, one.sample.seed, one.sample.step, bool(one.files)) for one in model.rollouts
        ]
        for model in find_work(results, Inputs(**inputs)).models
    }


def test_seeds_and_steps_from_a_pattern_or_a_manifest(results, tmp_path):
    expected = {f"run@{step}": [(f"a_seed{seed}", seed, step, True) for seed in (0, 1)] for step in (50, 100)}
    rows = [{"sample_id": "a", "seed": seed, "step": step} for seed in (0, 1) for step in (50, 100)]
    for row in rows:
        for name in ("deep/run/ckpt-{step:05d}/a.s{seed}.MP4", "flat/run/a_seed{seed}_step{step}.mp4"):
            (path := results / name.format(**row)).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    (full := tmp_path / "full.json").write_text(json.dumps(rows))
    (plain := tmp_path / "plain.json").write_text('{"sample_id": "a"}')
    for manifest in (None, plain, full):
        assert (
            planned(results / "deep", pattern="{model}/ckpt-{step}/{sample}.s{seed}.mp4", manifest=manifest) == expected
        )
    assert planned(results / "flat", manifest=full) == expected
    for pattern, words in (
        ("{sampel}/{sample}", "Did you mean 'sample'"),
        ("../{sample}.mp4", "inside RESULTS"),
        ("{sample}.avi", "fits"),
    ):
        with pytest.raises(wa.UsageError, match=words):
            planned(results, pattern=pattern)


BENCHMARK = """
benchmark:
  name: WorldAtlas
  normalization:
    memory_scene_f1: {method: linear, lower: 0.0, upper: 1.0, higher_is_better: true}
    memory_half_life: null
    brightness_consistency: {empirical_quantiles: [0.1, 0.9]}
  metric_runtime:
    other_suite: {batch: 4}
    memory_return_gate: null
    memory_loop:
      max_scored_pairs: 12
      dino_batch_size: 8
      closure_weights: {mse: 0.1, dino: 0.6, ssim: 0.3}
    memory_rendering_recovery: {texture_model: null, lightness_tau: 5}
"""


def test_worldatlass_own_config(tmp_path, caplog):
    (path := tmp_path / "benchmark.yaml").write_text(BENCHMARK)
    found, published = wa.load_config(path), vars(wa.load_config("worldatlas").settings)
    changed = {key: value for key, value in vars(found.settings).items() if value != published[key]}
    assert changed == {
        "max_scored_pairs": 12,
        "closure_weights": (0.6, 0.3, 0.1),
        "texture_model": None,
        "lightness_tau": 5,
    }
    assert list(found.normalization) == [SCENE] and "dino_batch_size" in caplog.text
    path.write_text(BENCHMARK + "    memory_scene_f1: {min_gap_seconds: 3}\n")
    with pytest.raises(wa.UsageError, match="min_gap_seconds is 3 for memory_scene_f1"):
        wa.load_config(path)


@pytest.mark.parametrize("rate", [8, 16, 24, 30])
def test_a_gifs_merged_frames_are_counted_at_any_usual_rate(tmp_path, rate):
    pictures = [Image.new("L", (8, 8), level) for level in [0] * 48 + list(range(1, 41))]
    pictures[0].save(tmp_path / "a.gif", save_all=True, append_images=pictures[1:], duration=1000 // rate)
    assert Gif(tmp_path / "a.gif", rate, lambda: None).frame_count == 88
    guessed = Gif(tmp_path / "a.gif", None, lambda: None)
    assert guessed.frame_count == 88 or not guessed.count_is_sure


def test_seeds_as_people_name_them(results, tmp_path):
    (results / "m").mkdir(parents=True)
    for name in ("a_17", "b_99"):
        (results / "m" / f"{name}.mp4").touch()
    (path := tmp_path / "m.json").write_text('[{"sample_id": "a"}, {"sample_id": "b"}]')
    expected = {"m": [("a_seed17", 17, None, True), ("b_seed99", 99, None, True)]}
    assert planned(results, pattern="{model}/{sample}_{seed}", manifest=path) == expected
    assert list(planned(results, pattern="{model}/{sample}_{step}")) == ["m@17", "m@99"]
    path.write_text(json.dumps([{"sample_id": f"{scene}_{seed}", "seed": seed} for scene in "ab" for seed in (17, 99)]))
    assert [one.cluster_name for one in load_manifest(path)] == ["a", "a", "b", "b"]
