"""From a folder of photos to a kit, and back to scores."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import EVEN, FOLLOWING, STRICT, cli

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS, PROMPTS
from worldatlas_eval.synthetic.behaviours import Rollout, true_poses


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(7):
        Image.new("RGB", (40, 30), (number, 0, 0)).save(tmp_path / "photos" / f"my photo ({number}).JPG")
    return tmp_path / "photos"


def rows(kit):
    return json.loads((kit / "manifest.json").read_text())["samples"]


def test_images_get_the_loops_in_turn_with_all_that_a_script_needs(photos, out):
    assert cli("prepare", photos, "--out", out).returncode == 0
    assert [row["loop"] for row in rows(out)] == [*CAMERA_PATHS, "yaw_loop_360"]
    row = rows(out)[4]
    assert (row["video"], row["frames"], row["fps"]) == ("memory-square_loop-my_photo_4.mp4", 961, 16)
    assert (out / row["image"]).read_bytes() == (photos / "my photo (4).JPG").read_bytes()
    assert (out / row["prompt"]).read_text().strip() == PROMPTS["square_loop"]
    expected = true_poses(Rollout("square_loop", frames=961))
    expected[:, :3, 3] *= 2
    np.testing.assert_allclose(np.load(out / row["commanded_poses"]), expected, atol=1e-9)
    actions = json.loads((out / row["actions"]).read_text())
    assert [actions[key][119:121] for key in ("keyboard_condition", "mouse_condition")] == [
        [[1, 0, 0, 0], [0] * 4],
        [[0, 0], [0, 0.75]],
    ]
    assert len(actions["frame_actions"]) == 961 and actions["frame_actions"][120] == {
        "move": "none",
        "view": "look_right",
    }


def test_check_lists_what_is_missing_and_the_kits_command_beats_a_submissions(photos, rendered, results, out, tmp_path):
    kit = wa.prepare(photos, out=tmp_path / "kit", seconds=48, fps=4, loops="yaw_loop_180", seeds=2)
    assert [(one.sample_id[-7:], one.seed) for one in kit.samples[:2]] == [("0_seed0", 0), ("0_seed1", 1)]
    (results / "mine").mkdir(parents=True)
    done = cli("check", results, "--manifest", kit.manifest)
    assert done.returncode == 0 and all(sample.sample_id in done.stdout for sample in kit.samples)

    stem = kit.samples[0].stem
    shutil.copy(rendered(**EVEN), results / "mine" / f"{stem}.mp4")
    np.save(results / "mine" / f"{stem}_commanded_poses.npy", true_poses(Rollout("dolly_loop", frames=97)))
    run = wa.score(results, manifest=kit.manifest, out=out, metrics=[FOLLOWING, STRICT])
    assert min(run.records()[0].as_dict().values()) > 0.9 and run.summaries["mine"].total == 14


def test_an_existing_manifest_keeps_its_samples_and_finds_its_images(tmp_path, out):
    (tmp_path / "pool" / "city").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(tmp_path / "pool" / "city" / "memory_pool_002.png")
    kit = wa.prepare(tmp_path / "pool", out=out, manifest="longseq_memory_60s_examples")
    assert len(kit.samples) == 10 and "for 9 samples" in kit.notices[0]
    (found,) = (row for row in rows(out) if row["image"])
    assert (found["sample_id"], found["scene"]) == ("memory-dolly_loop-memory_pool_002", "city")


def test_a_photo_that_is_stored_sideways_is_turned_upright(tmp_path, out):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (40, 30)).save(tmp_path / "phone.jpg", exif=exif)
    wa.prepare(tmp_path, out=out)
    wa.prepare(tmp_path, out=out)  # the kit's own images are no start images
    assert [Image.open(out / row["image"]).size for row in rows(out)] == [(30, 40)]


def test_nothing_is_overwritten_and_mistakes_are_named(photos, out):
    wa.prepare(photos, out=out)
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    for options, words in (
        ({"fps": 24}, "Choose a new folder"),
        ({"loops": "dolly"}, "dolly_loop"),
        ({"seconds": 0.1}, "frames"),
        ({"seeds": 0}, "--seeds"),
    ):
        with pytest.raises(wa.UsageError, match=words):
            wa.prepare(photos, out=out, **options)
    (photos / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(wa.UsageError, match=r"cut\.png cannot be read"):
        wa.prepare(photos, out=out)
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before


def test_every_photo_keeps_its_own_file(tmp_path, out):
    for number in (1, 2):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(tmp_path / f"city_seed{number}.png")
    wa.prepare(tmp_path, out=out, loops="dolly_loop")
    assert [Image.open(out / row["image"]).getpixel((0, 0))[0] for row in rows(out)] == [1, 2]


def test_a_kit_among_the_photos_is_not_taken_for_photos(photos, out):
    wa.prepare(photos, out=photos / "kit", seconds=2)
    assert len(wa.prepare(photos, out=out, seconds=2).samples) == 7


def test_deep_greys_keep_their_brightness_and_every_kind_of_photo_is_used_or_named(tmp_path, out):
    (photos := tmp_path / "photos").mkdir()
    (tmp_path / "elsewhere").mkdir()
    ramp = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (16, 1))
    grey = Image.fromarray(np.rint(255 * ramp).astype(np.uint8))
    for name in ("a.png", "b.tif"):
        Image.fromarray(np.rint(65535 * ramp).astype(np.uint16)).save(photos / name)
    Image.fromarray(ramp).save(photos / "c.tiff")
    Image.fromarray(255 * ramp).save(photos / "d.tiff")
    for name in ("e.avif", "f.jfif", "कमल.png", "कमाल.png", "कमील.png", "../elsewhere/g.png", "h.gif"):
        grey.save(photos / name)
    (photos / "linked").symlink_to(tmp_path / "elsewhere")
    (photos / "circle").symlink_to(photos)
    kit = wa.prepare(photos, out=out, seconds=2)
    assert len(kit.samples) == 10 and kit.notices == ["Save these as JPEG or PNG to use them: h.gif"]
    for row in rows(out):
        assert np.abs(np.asarray(Image.open(out / row["image"]))[..., 0] - 255 * ramp).mean() < 1.5
    Image.fromarray(4 * ramp).save(photos / "i.tiff")
    with pytest.raises(wa.UsageError, match="from 0 to 4"):
        wa.prepare(photos, out=out, seconds=2)


@pytest.mark.parametrize("seeds", [None, 2])
def test_adding_or_removing_a_photo_changes_no_other_sample(photos, out, tmp_path, seeds):
    def ids(kit, **options):
        return {sample.sample_id for sample in wa.prepare(photos, out=kit, seconds=2, seeds=seeds, **options).samples}

    before, listed = ids(out), rows(out)
    Image.new("RGB", (8, 8)).save(photos / "a first.png")
    assert ids(tmp_path / "second") == ids(out) > before and rows(out)[: len(listed)] == listed
    (photos / "my photo (0).JPG").unlink()
    assert ids(tmp_path / "third", fps=24) == ids(tmp_path / "fourth")
    assert {name for name in before if "photo_0" not in name} < ids(tmp_path / "fourth")
    with pytest.raises(wa.UsageError, match="Choose a new folder"):
        ids(out)
    assert "memory-square_loop-a_first" in " ".join(ids(tmp_path / "fifth", loops="square_loop,dolly_loop"))


def test_a_users_files_are_kept_and_a_full_disk_is_named(photos, out, monkeypatch):
    out.mkdir()
    (out / ".manifest.json").write_text("mine")

    def full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(wa.WaEvalError, match=r"README\.md: No space left"):
        patch.setattr(Path, "write_bytes", full)
        wa.prepare(photos, out=out, seconds=2)
    assert [path.name for path in out.iterdir()] == [".manifest.json"]
    wa.prepare(photos, out=out, seconds=2)
    assert (out / ".manifest.json").read_text() == "mine"
    (out / "manifest.json").write_text(edited := json.dumps({"samples": [rows(out)[0] | {"scene": "mine"}]}))
    with pytest.raises(wa.UsageError, match=r"manifest\.json"):
        wa.prepare(photos, out=out, seconds=2)
    assert (out / "manifest.json").read_text() == edited


@pytest.mark.parametrize("folder", ["data", "data/image/memory/30s", None])
@pytest.mark.parametrize("has_paths", [True, False])
def test_worldatlass_manifest_finds_the_image_of_each_duration(tmp_path, out, folder, has_paths):
    listed = []
    for seconds, name in ((30, "memory_pool_30s_000"), (60, "memory_pool_000")):
        (path := tmp_path / f"data/image/memory/{seconds}s/000.png").parent.mkdir(parents=True)
        Image.new("RGB", (8, 8), (seconds, 0, 0)).save(path)
        paths = {"path": f"/their/machine/memory/{seconds}s/000.png", "relative_path": str(path.relative_to(tmp_path))}
        listed.append({"sample_id": f"memory-dolly_loop-{name}", "laps": 2} | (paths if has_paths else {}))
    (tmp_path / "data" / "list.jsonl").write_text("\n".join(map(json.dumps, listed)))
    wa.prepare(folder and tmp_path / folder, out=out, manifest=tmp_path / "data" / "list.jsonl", fps=1)
    found = {row["frames"] - 1: Image.open(out / row["image"]).getpixel((0, 0))[0] for row in rows(out) if row["image"]}
    expected = {"data": [30, 60], "data/image/memory/30s": [30], None: [30, 60] if has_paths else []}[folder]
    assert found == {seconds: seconds for seconds in expected}
    assert len(json.loads((out / rows(out)[0]["actions"]).read_text())["camera_path"]) == 16
