"""Sidecars as users have them score like clean ones. Broken ones name the file and the cause, and spare the rest."""

import json
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import (
    CLOSURE,
    GATE,
    PROBE,
    QUICK,
    RENDERING,
    SCENE,
    decode,
    details,
    encode,
    keep_rows,
    one,
    outcomes,
    raw,
    rewrite,
    settings,
    sidecars,
)
from vipe_files import write_vipe

import worldatlas_eval as wa
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.readers.clouds import read_cloud

POSES, DEPTH, MASK, INTRINSICS = "poses_c2w.npy", "depth_metric.npy", "depth_valid_mask.npz", "intrinsics.npy"
LOOP = {"loop": "palindrome_loop", "behaviour": "moves_objects"}


@pytest.fixture(scope="module")
def clean(rendered):
    return raw(rendered(**LOOP))


@pytest.fixture
def video(place):
    return place(**LOOP)


def changed(name, change):
    return lambda folder: rewrite(folder / name, change)


def written(name, content):
    return lambda folder: (folder / name).write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )


def truncated(name):
    return lambda folder: os.truncate(folder / name, (folder / name).stat().st_size // 2)


def with_value(index, value):
    def change(array):
        array[index] = value
        return array

    return change


def fortran_mask(folder):
    np.savez_compressed(folder / MASK, mask=np.asfortranarray(np.load(folder / MASK)["mask"]))


def on_a_resized_copy(folder):
    rewrite(folder / INTRINSICS, lambda cameras: np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ cameras)
    written("camera_model.json", {"camera_type": "pinhole", "frame_width": 512, "frame_height": 288})(folder)


SAME = {
    "3x4 poses": changed(POSES, lambda poses: poses[:, :3]),
    "big-endian float64 poses": changed(POSES, lambda poses: poses.astype(">f8")),
    "Fortran poses": changed(POSES, np.asfortranarray),
    "older name": lambda folder: (folder / POSES).rename(folder / "camera_poses.npy"),
    "no frame indices": lambda folder: (folder / "frame_indices.npy").unlink(),
    "float frame indices": changed("frame_indices.npy", lambda numbers: numbers.astype(float)[:, None]),
    "one matrix": changed(INTRINSICS, lambda cameras: cameras[0]),
    "rows of four": changed(INTRINSICS, lambda cameras: cameras[:, (0, 1, 0, 1), (0, 1, 2, 2)]),
    "four numbers": changed(INTRINSICS, lambda cameras: cameras[0, (0, 1, 0, 1), (0, 1, 2, 2)]),
    "intrinsics of a resized copy": on_a_resized_copy,
    "big-endian Fortran depth": changed(DEPTH, lambda depth: np.asfortranarray(depth.astype(">f8"))),
    "depth with a channel": changed(DEPTH, lambda depth: depth[..., None]),
    "no mask": lambda folder: (folder / MASK).unlink(),
    "Fortran mask": fortran_mask,
    "stored byte mask": lambda folder: np.savez(folder / MASK, mask=np.load(folder / MASK)["mask"] * np.uint8(255)),
    "a warning in the report": written("quality_report.json", b'\xef\xbb\xbf{"status": "warn"}\r\n'),
    "a failure in the report": written("quality_report.json", {"status": "failed"}),
    "folder beside the video": lambda folder: folder.rename(folder.parents[1] / folder.name),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_scores(video, clean, name):
    SAME[name](sidecars(video))
    assert raw(video) == pytest.approx(clean, abs=1e-6)


def test_float16_and_smaller_depth_give_nearly_the_same(video, clean):
    for name in (POSES, DEPTH):
        rewrite(sidecars(video) / name, lambda array: array.astype(np.float16))
    assert raw(video) == pytest.approx(clean, abs=0.02)
    rewrite(sidecars(video) / DEPTH, lambda depth: depth[:, 1::3, 1::3])
    (sidecars(video) / MASK).unlink()
    assert raw(video) == pytest.approx(clean, abs=0.03)


def test_depth_on_another_grid_gives_the_same_surfaces(video):
    full = next(wa.analyze_memory_rollout(video).depth_views([0]))
    rewrite(sidecars(video) / DEPTH, lambda depth: depth.repeat(3, axis=1).repeat(3, axis=2))
    (sidecars(video) / MASK).unlink()
    large = next(wa.analyze_memory_rollout(video).depth_views([0]))
    np.testing.assert_allclose(np.linalg.solve(large[1], [31, 61, 1]), np.linalg.solve(full[1], [10, 20, 1]))


def test_vipes_own_output_with_gaps(video):
    folder, rows = sidecars(video), np.delete(np.arange(61), [7, 8, 40])
    rewrite(folder / DEPTH, lambda depth: depth.astype(np.float16))
    poses, cameras, depth = (np.load(folder / name) for name in (POSES, INTRINSICS, DEPTH))
    for name in (POSES, INTRINSICS, DEPTH, "frame_indices.npy"):
        rewrite(folder / name, lambda array: array[rows])
    (folder / MASK).unlink()
    expected = raw(video)
    shutil.rmtree(folder)
    vipe = write_vipe(video, poses, cameras, depth, rows)
    assert raw(video) == pytest.approx(expected, abs=1e-6)
    assert details(one(video, GATE))["pose_source"] == "vipe"

    (vipe / "intrinsics" / f"{video.stem}_camera.txt").write_text("0: MEI\n")
    assert one(video, CLOSURE).reason.code == "unsupported_camera"
    with zipfile.ZipFile(vipe / "depth" / f"{video.stem}.zip", "w") as archive:
        archive.writestr("00000.exr", b"junk")
    assert "1 of the 58 poses" in one(video, SCENE).reason.message
    assert one(video, GATE).raw == 1


def tum_rows(poses, times):
    return np.column_stack([times, poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])


def as_windows_text(path, poses):
    rows = [", ".join(map(str, row)) for row in tum_rows(poses, 1.3e9 + np.arange(61)).tolist()]
    path.write_bytes("\r\n".join(["\ufeff# poses", "time,x,y,z,qx,qy,qz,qw", "", *rows, ""]).encode())


LOOSE = {
    "_poses_c2w.npy": np.save,
    "_poses_w2c.npy": lambda path, poses: np.save(path, np.linalg.inv(poses)),
    "_poses.npz": lambda path, poses: np.savez(path, c2w=poses),
    ".npz": lambda path, poses: np.savez(path, w2c=np.linalg.inv(poses)[:, :3]),
    "_kitti.txt": lambda path, poses: np.savetxt(path, poses[:, :3].reshape(-1, 12)),
    ".txt": lambda path, poses: np.savetxt(path, tum_rows(poses, np.arange(61)), header="t x y z qx qy qz qw"),
    "_tum.txt": as_windows_text,
    ".tum": lambda path, poses: np.savetxt(path, tum_rows(poses.repeat(3, axis=0), (np.arange(183) - 1) / 3)),
}


def loosened(video):
    poses = np.load(sidecars(video) / POSES).astype(float)
    for name in (INTRINSICS, DEPTH):
        (sidecars(video) / name).rename(video.with_name(f"{video.stem}_{name}"))
    shutil.rmtree(sidecars(video))
    return poses


@pytest.mark.parametrize("ending", LOOSE)
def test_loose_trajectories(video, ending):
    poses = loosened(video)
    LOOSE[ending](video.with_name(video.stem + ending), poses)
    track = wa.analyze_memory_rollout(video).track
    np.testing.assert_allclose(track.poses, poses, atol=1e-6)
    assert track.frames.tolist() == list(range(61))
    assert one(video, GATE).raw == 1


def test_what_cannot_be_known_is_asked_for(video):
    poses = loosened(video)
    video.with_suffix(".txt").write_text("Walk 3 steps and turn 90 degrees.")
    assert one(video, GATE).reason.code == "missing_poses"
    np.savez(video.with_suffix(".npz"), extrinsics=np.linalg.inv(poses))
    np.testing.assert_allclose(wa.analyze_memory_rollout(video).track.poses, poses, atol=1e-6)
    np.savez(video.with_suffix(".npz"), extrinsics=np.tile(np.eye(4), (len(poses), 1, 1)))
    assert "pose_convention" in one(video, GATE).reason.message
    np.savez(video.with_suffix(".npz"), extrinsics=np.linalg.inv(poses))
    np.testing.assert_allclose(
        wa.analyze_memory_rollout(video, settings(pose_convention="w2c")).track.poses, poses, atol=1e-6
    )

    np.savetxt(video.with_name(f"{video.stem}_poses.txt"), tum_rows(poses[:30], np.arange(30)))
    video.with_suffix(".npz").unlink()
    assert "trajectory_time" in one(video, GATE, fps=2).reason.message
    for unit, last in (("seconds", 58), ("frames", 29)):
        assert wa.analyze_memory_rollout(video, settings(fps=2, trajectory_time=unit)).track.frames[-1] == last


@pytest.mark.parametrize(
    ("behaviour", "rows", "gate"),
    [
        ("perfect", np.s_[:30], None),
        ("perfect", np.r_[:5, 56:61], None),
        ("perfect", np.r_[0, 30], None),
        ("perfect", np.s_[:50], None),
        ("perfect", np.s_[:57], 1),
        ("perfect", np.s_[::10], 1),
        ("never_returns", np.s_[:56], 0),
        ("never_returns", np.s_[::10], 0),
    ],
)
def test_a_short_track_is_unmeasured_whether_or_not_it_shows_a_loop(place, behaviour, rows, gate):
    video = place(behaviour=behaviour)
    keep_rows(video, rows)
    found = outcomes(video)
    assert found[GATE].raw == gate
    if gate is None:
        assert {outcome.reason.code for outcome in found.values()} == {"short_track"}
        assert "streams.frame_end=-1" in found[GATE].reason.message and details(found[RENDERING])["gate_passed"] is None
        assert "covers" in details(one(video, CLOSURE, config="worldatlas"))["warnings"][0]


def test_poses_past_the_end_of_the_video_are_left_out(place):
    video = place()
    encode(video, decode(video)[:33], fps=1)
    assert one(video, GATE).raw == 0
    assert max(pair["revisit_frame"] for pair in details(one(video, RENDERING))["per_pair"]) == 32


def wrong_checksum(folder):
    content = bytearray((folder / MASK).read_bytes())
    content[content.rindex(b"PK\x01\x02") + 16] ^= 1
    (folder / MASK).write_bytes(content)


CAMERAS = (SCENE, CLOSURE)
BROKEN = {
    "empty poses": (written(POSES, b""), QUICK, [POSES, "empty"]),
    "cut poses": (truncated(POSES), QUICK, [POSES, "truncated"]),
    "NaN poses": (changed(POSES, with_value((9, 0, 3), np.nan)), QUICK, [POSES, "pose 9", "NaN"]),
    "scaled": (changed(POSES, lambda poses: poses @ np.diag([2, 2, 2, 1])), QUICK, [POSES, "not a rotation"]),
    "mirrored": (changed(POSES, lambda poses: poses @ np.diag([1, -1, 1, 1])), QUICK, [POSES, "mirror"]),
    "transposed": (changed(POSES, lambda poses: poses.swapaxes(1, 2)), QUICK, [POSES, "transposed"]),
    "wrong shape": (changed(POSES, lambda poses: poses[:, :3, 3]), QUICK, [POSES, "(61, 3)"]),
    "few indices": (changed("frame_indices.npy", lambda n: n[:50]), QUICK, ["frame_indices.npy", POSES, "50", "61"]),
    "falling indices": (changed("frame_indices.npy", lambda n: n[::-1]), QUICK, ["frame_indices.npy", "must rise"]),
    "few cameras": (changed(INTRINSICS, lambda cameras: cameras[:7]), CAMERAS, [INTRINSICS, POSES, "7 rows", "61"]),
    "zero focal": (changed(INTRINSICS, with_value((3, 0, 0), 0)), CAMERAS, [INTRINSICS, "zero"]),
    "normalized": (changed(INTRINSICS, lambda _: [0.7, 1.2, 0.5, 0.5]), CAMERAS, [INTRINSICS, "pixels"]),
    "panorama": (written("camera_model.json", {"camera_type": "panorama"}), CAMERAS, ["camera_model", "pinhole"]),
    "cut depth": (truncated(DEPTH), [SCENE], [DEPTH, "truncated"]),
    "little depth": (changed(DEPTH, lambda depth: depth[:40]), [SCENE], [DEPTH, POSES, "40", "61"]),
    "cut mask": (truncated(MASK), [SCENE], [MASK, "archive"]),
    "damaged mask": (wrong_checksum, [SCENE], [MASK, "checksum"]),
    "small mask": (lambda folder: np.savez(folder / MASK, mask=np.ones((61, 9, 9), bool)), [SCENE], [MASK, DEPTH]),
    "half invalid": (changed(DEPTH, with_value(np.s_[25:], np.inf)), [SCENE], [DEPTH, "no valid depth"]),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_sidecar(video, clean, name):
    damage, lost, words = BROKEN[name]
    damage(sidecars(video))
    for metric, outcome in outcomes(video).items():
        if metric in lost:
            assert (outcome.raw, outcome.status) == (None, "not_applicable")
            assert [word for word in words if word not in outcome.reason.message] == []
        else:
            assert outcome.raw == clean[metric]


def test_nothing_is_unpickled(video, tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(sidecars(video) / POSES, np.array([Touches()]))
    assert "pickled" in one(video, GATE).reason.message
    (sidecars(video) / POSES).write_bytes(pickle.dumps(Touches()))
    assert one(video, GATE).reason.code == "invalid_input"
    assert not (tmp_path / "ran").exists()


def test_a_pipe_in_place_of_a_file_does_not_hang(video):
    (sidecars(video) / POSES).unlink()
    os.mkfifo(sidecars(video) / POSES)
    assert "not a regular file" in one(video, GATE).reason.message


def test_an_action_file_cannot_name_clouds_outside_its_submission(video, tmp_path):
    np.save(tmp_path / "secret.npy", np.eye(3))
    (video.parent / "link.npy").symlink_to(tmp_path / "secret.npy")
    for name in ("../../secret.npy", str(tmp_path / "secret.npy"), "link.npy"):
        payload = {"observation_point_cloud_path": name, "revisit_point_cloud_path": name}
        video.with_name(f"{video.stem}_actions.json").write_text(json.dumps(payload))
        assert "leads out of the model's folder" in one(video, PROBE).reason.message


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("name", ["cloud.ply", "cloud.pcd"])
def test_clouds_through_open3d(tmp_path, name, as_text):
    open3d = pytest.importorskip("open3d", reason="needs the open3d extra", exc_type=ImportError)
    points, path = np.random.default_rng(0).normal(size=(200, 3)), tmp_path / name
    open3d.io.write_point_cloud(
        path, open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)), write_ascii=as_text
    )
    np.testing.assert_allclose(read_cloud(path), points, atol=1e-5)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(NotApplicable, match="truncated"):
        read_cloud(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#time,a_x,a_y,a_z,b_w,b_x,b_y,b_z\n0,0,0,0,1,0,0,0\n", "line 1 names its columns in another order"),
        ("0,0,0,0,0,0,0,1\n#N/A,0,0,0,0,0,0,1\n", "line 2 has the spreadsheet error #N/A"),
        ("#DIV/0!;0;0;0;0;0;0;1\n1;0;0;0;0;0;0;1\n", "line 1 has the spreadsheet error #DIV/0!"),
        ("0,0,0,0,0,0,0,1\n1,0,0,0,0,0,0,#VALUE!\n", "line 2 has the spreadsheet error"),
        ("0 nan nan nan nan nan nan nan\n1 nan 0 0 0 0 0 1\n2 0 nan 0 0 0 0 1\n", "every pose has NaN"),
        ("n/a 0 0 0 0 0 0 1\n1 0 0 0 0 0 0 1\n", "line 1: .*n/a"),
        ("0;0,5;0,25;0;0;0;0;1\n", "decimal commas"),
    ],
)
def test_text_that_could_be_misread_is_refused(video, text, message):
    loosened(video)
    video.with_suffix(".tum").write_text(text)
    with pytest.raises(NotApplicable, match=message):
        _ = wa.analyze_memory_rollout(video).track


@pytest.mark.parametrize(("rows", "count"), [(np.s_[::2], 31), (np.s_[:60:2], 30), (np.arange(122) // 2, 122)])
def test_poses_at_another_rate_need_their_frame_numbers(video, rows, count):
    keep_rows(video, rows)
    (sidecars(video) / "frame_indices.npy").unlink()
    reason = one(video, GATE).reason
    assert reason.code == "ambiguous_input" and f"{count} poses" in reason.message and "61 frames" in reason.message


def test_frames_counted_from_one_are_refused(video):
    rewrite(sidecars(video) / "frame_indices.npy", lambda numbers: numbers + 1)
    assert "Subtract 1" in one(video, GATE).reason.message


def test_a_stated_convention_applies_to_files_that_do_not_say(video):
    poses = loosened(video)
    np.save(video.with_name(f"{video.stem}_poses.npy"), np.linalg.inv(poses))
    track = wa.analyze_memory_rollout(video, settings(pose_convention="w2c")).track
    np.testing.assert_allclose(track.poses, poses, atol=1e-6)


def test_unreadable_depth_never_fails_a_gate(place):
    video = place(loop="dolly_loop")
    (sidecars(video) / DEPTH).write_bytes(b"junk")
    assert one(video, GATE).raw == 1 and DEPTH in details(one(video, GATE))["warnings"][0]
    rewrite(sidecars(video) / POSES, with_value(np.s_[:, :3, 3], 0.03 * np.load(sidecars(video) / POSES)[:, :3, 3]))
    assert one(video, GATE).raw is None and DEPTH in one(video, GATE).reason.message
