"""A damaged file gives a value or a named error, never a crash or a hang."""

import json
import resource
import shutil
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import GATE, PROBE, RENDERING, SCENE, cli, decode, encode, lines, outcomes, sidecars
from vipe_files import write_vipe

from worldatlas_eval import UsageError, load_config
from worldatlas_eval.core import userfiles
from worldatlas_eval.core.errors import TRANSIENT
from worldatlas_eval.core.manifest import load_manifest

pytestmark = pytest.mark.usefixtures("track_test_remembers")
SMALL = {"width": 32, "height": 24, "frames": 13}
# Most of a file's structure is at its ends.
PLACES = st.one_of(st.integers(0, 200), st.integers(-200, -1), st.integers(0, 10**6))
DAMAGE = st.lists(
    st.tuples(PLACES, st.binary(max_size=6), st.sampled_from([0, 1, 1, 4, 10**9])), min_size=1, max_size=3
)


@contextmanager
def damaged(path, edits):
    original = path.read_bytes()
    content = bytearray(original)
    for place, inserted, removed in edits:
        start = place % max(len(content), 1)
        content[start : start + (len(inserted) if removed == 1 else removed)] = inserted
    path.write_bytes(content)
    try:
        yield
    finally:
        path.write_bytes(original)


@pytest.fixture(scope="module")
def layouts(rendered, tmp_path_factory):
    """The same rollout in each layout."""
    source, videos = rendered(**SMALL), {}
    poses, cameras, depth = (
        np.load(sidecars(source) / f"{name}.npy") for name in ("poses_c2w", "intrinsics", "depth_metric")
    )
    for layout in ("worldatlas", "vipe", "loose", "mkv"):
        folder = tmp_path_factory.mktemp(layout)
        videos[layout] = folder / source.name
        shutil.copytree(source.parent, folder, dirs_exist_ok=True)
    folder = sidecars(videos["worldatlas"])
    (folder / "camera_model.json").write_text('{"camera_type": "pinhole", "frame_width": 32, "frame_height": 24}')
    (folder / "quality_report.json").write_text('{"status": "passed"}')
    payload = {"actions": ["left", {"move": "w"}], "frames_per_action": 4}
    videos["worldatlas"].with_name(f"{source.stem}_actions.json").write_text(json.dumps(payload))
    for layout in ("vipe", "loose"):
        shutil.rmtree(sidecars(videos[layout]))
    write_vipe(videos["vipe"], poses, cameras, depth, np.arange(13))
    quaternions = np.tile([0, 0, 0, 1], (12, 1))
    np.savetxt(
        videos["loose"].with_suffix(".tum"),
        np.column_stack([np.arange(12) + 0.1, poses[:12, :3, 3], quaternions]),
        "%.3f",
    )
    np.savez(videos["loose"].with_name(f"{source.stem}_scene_memory.npz"), pobs=np.eye(3), prev=np.eye(3))
    videos["mkv"] = encode(videos["mkv"].with_suffix(".mkv"), decode(source), fps=1)
    return videos


FILES = [
    *(
        ("worldatlas", f"**/{name}")
        for name in ("poses*", "frame*", "intr*", "depth_m*", "depth_v*", "camera*", "qual*")
    ),
    *(("worldatlas", name) for name in ("*.mp4", "*_actions.json")),
    *(("vipe", f"vipe_results/{name}") for name in ("pose/*", "intrinsics/*.npz", "intrinsics/*.txt", "depth/*")),
    *(("loose", name) for name in ("*.tum", "*.npz")),
    ("mkv", "*.mkv"),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layout", "pattern"), FILES)
@given(edits=DAMAGE)
def test_a_damaged_rollout(layouts, layout, pattern, edits):
    video = layouts[layout]
    with damaged(next(video.parent.glob(pattern)), edits):
        found = outcomes(video, [GATE, SCENE, RENDERING, PROBE], max_points_per_frame=50, crop=(0, 0, 0, 0))
    for outcome in found.values():
        if outcome.reason:
            assert outcome.reason.code not in TRANSIENT, outcome
            assert str(video.parent) in outcome.reason.message
        else:
            assert 0 <= outcome.raw <= 1


@pytest.mark.parametrize(
    ("kind", "name", "load"),
    [("config", "worldatlas", load_config), ("manifest", "longseq_memory_60s_examples", load_manifest)],
)
@given(edits=DAMAGE)
def test_a_damaged_config_or_manifest(tmp_path, kind, name, load, edits):
    path = shutil.copyfile(userfiles.shipped(kind)[name], tmp_path / "mine")
    with damaged(path, edits):
        try:
            assert load(path)
        except UsageError as error:
            assert str(path) in str(error)


def test_giant_headers_are_refused_under_a_memory_cap(place, results, out):
    def header(file, shape):
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})

    giants = {"poses_c2w": (10**9, 4, 4), "intrinsics": (10**9, 3, 3), "depth_metric": (13, 10**5, 10**5)}
    for name, shape in giants.items():
        with (sidecars(place(name, **SMALL)) / f"{name}.npy").open("wb") as file:
            header(file, shape)
            file.truncate(2**35)  # sparse
    video = place("bomb", **SMALL)
    with (
        zipfile.ZipFile(sidecars(video) / "depth_valid_mask.npz", "w") as archive,
        archive.open("mask.npy", "w") as file,
    ):
        header(file, (13, 10**5, 10**5))

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30,) * 2)

    assert cli("score", results, "--out", out, "--metrics", SCENE, preexec_fn=cap).returncode == 1
    for model in (*giants, "bomb"):
        assert lines(out / model / "scores.jsonl")[0]["metrics"][SCENE]["reason"]["code"] == "limit_exceeded"
