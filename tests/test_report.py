import json
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pytest
from in_process import SMALL, no_workers, without_workers  # noqa: F401
from planted import plant_scores
from support import ALIGNED, COVISIBLE, FIDELITY, GATE, QUICK, SCENE, sidecars

import worldatlas_eval as wa
from worldatlas_eval.core.reasons import REASONS
from worldatlas_eval.pages.publishing import without_paths

pytestmark = pytest.mark.usefixtures("without_workers")

SHARP_NAME = "<img src=x onerror=alert(1)> & #1?"
SHARP_PROMPT = '</script><script>alert("x")</script> {{ 1 + 1 }}'
TURN = "memory-yaw_loop_180-room_000"


@pytest.fixture(scope="module")
def scored(rendered, tmp_path_factory, dino_weights):
    root = tmp_path_factory.mktemp("private folder")
    models = {"good": ["perfect", "perfect"], SHARP_NAME: ["forgets", "frozen"]}
    for model, behaviours in models.items():
        for loop, behaviour in zip(("yaw_loop_180", "dolly_loop"), behaviours, strict=True):
            shutil.copytree(rendered(loop, behaviour).parent, root / "results" / model, dirs_exist_ok=True)
    broken = root / "results" / "good" / "memory-square_loop-broken.mp4"
    broken.write_bytes(b"no video")
    ids = [TURN, "memory-dolly_loop-room_000", broken.stem]
    samples = [{"sample_id": name, "prompt_target": SHARP_PROMPT, "scene": "<b>hall</b>"} for name in ids]
    (root / "manifest.json").write_text(json.dumps({"samples": samples}))
    (root / "few.yaml").write_text("settings: {max_scored_pairs: 2}")
    options = {"manifest": root / "manifest.json", "config": root / "few.yaml", "out": root / "out"}
    with no_workers():
        wa.score(root / "results", metrics=[*QUICK, FIDELITY, ALIGNED, COVISIBLE], **options)
    wa.report(root / "out")
    return root


@pytest.fixture
def copy(scored, out):
    return shutil.copytree(scored / "out", out)


def test_every_link_stays_in_the_site_and_no_local_path_is_published(scored):
    site = scored / "out" / "report"
    pages = list(site.rglob("*.html"))
    assert len(pages) == 2 + 2 + 6
    for page in pages:
        text = page.read_text()
        assert "private folder" not in text and str(scored.parent) not in text and "<b>hall" not in text
        for link in re.findall(r'(?:href|src)="(?!#|data:,)([^"]*)"', text):
            target = (page.parent / unquote(link.partition("#")[0])).resolve()
            assert target.is_file() and target.is_relative_to(site), (page, link)
    assert any("memory-square_loop-broken.mp4: cannot be read" in page.read_text() for page in pages)


@pytest.mark.parametrize(
    ("message", "public"),
    [
        ("/data/my runs/a.npy has 5 rows, but /other/b c/d.npy has 6.", "a.npy has 5 rows, but d.npy has 6."),
        ("No x.mp4 in /home/me/my model.", "No x.mp4 in the results folder."),
        (r"C:\Users\me\a.mp4: empty; see https://huggingface.co/a/b", "a.mp4: empty; see https://huggingface.co/a/b"),
    ],
)
def test_paths_are_cut_to_file_names(message, public):
    assert without_paths(message, ["/home/me/my model"]) == public


def test_every_reason_code_has_plain_words():
    from typing import get_args

    from worldatlas_eval.core.errors import ReasonCode

    assert set(REASONS) == set(get_args(ReasonCode))


def test_it_rebuilds_only_what_changed_and_drops_what_is_gone(copy):
    assert wa.report(copy).rebuilt == 0
    picture = next(copy.glob("report/models/good-*/*/0-first.jpg"))
    picture.unlink()
    assert wa.report(copy).rebuilt == 1 and picture.exists()
    shutil.rmtree(copy / SHARP_NAME)
    wa.report(copy)
    assert {
        path.relative_to(copy / "report" / "models").parts[0][:5] for path in copy.glob("report/models/**/*.*")
    } == {"good-"}


def test_pictures_are_for_the_extremes_unless_asked(place, results, out, monkeypatch):
    monkeypatch.setattr("worldatlas_eval.pages.gallery.EXTREMES", 1)
    for seed in range(3):
        place(seed=seed, **SMALL)
    wa.score(results, out=out, metrics=[SCENE])
    for options, count in (
        ({"pictures": "none"}, 0),
        ({"pictures": "none", "samples": [TURN]}, 1),
        ({"pictures": "all"}, 3),
        ({}, 2),
        ({"pictures": "none"}, 0),
    ):
        wa.report(out, **options)
        assert len(list(out.glob("report/**/observation.png"))) == count
    with pytest.raises(wa.UsageError, match=f"Did you mean '{TURN[:-1]}"):
        wa.report(out, samples=[TURN[:-1]])


def test_moved_or_changed_files_are_said_and_never_drawn(place, results, out):
    moved, changed, deeper = (place(name, **SMALL) for name in ("moved", "changed", "deeper"))
    wa.score(results, out=out, metrics=QUICK)
    moved.unlink()
    shutil.copy(place("other", "yaw_loop_180", "relit", **SMALL), changed)
    shutil.copy(sidecars(place("other", "yaw_loop_180", "forgets", **SMALL)) / "depth_metric.npy", sidecars(deeper))
    assert len(wa.report(out).notices) == 3
    for model, words in (
        ("moved", "has moved"),
        ("changed", "has changed since"),
        ("deeper", "depth or poses have changed"),
    ):
        (page,) = out.glob(f"report/models/{model}-*/memory*.html")
        assert words in page.read_text() and "<svg" in page.read_text() and ".png" not in page.read_text()


def test_records_without_details_still_make_pages(out):
    plant_scores(out, "a", [0.5, 0.7])
    plant_scores(out, "b", [0.2, 0.2])
    assert "0.600" in wa.report(out).index.read_text()


def test_the_exported_clouds_are_coloured_by_the_score(copy):
    open3d = pytest.importorskip("open3d", reason="needs the open3d extra", exc_type=ImportError)
    files = wa.report(copy, samples=[TURN], ply=True).ply_files
    (path,) = (path for path in files if path.name == "observation.ply" and "good" not in path.parts[-3])
    colours = np.asarray(open3d.io.read_point_cloud(path).colors)
    details = next(one for one in wa.read_scores(copy / SHARP_NAME) if one.sample_id == TURN).metrics[SCENE].details
    assert (len(files), len(colours)) == (4, details["observation_points"])
    assert np.mean(colours[:, 0] < 0.7) == pytest.approx(details["retention"])


def test_files_that_it_did_not_write_are_left_alone(out):
    plant_scores(out, "a", [0.5])
    (out / "report" / "models" / "mine").mkdir(parents=True)
    for name in ("index.html", "models/mine/notes.txt"):
        (out / "report" / name).write_text("mine")
    with pytest.raises(wa.UsageError, match="not made by wa-eval"):
        wa.report(out)
    (out / "report" / "index.html").unlink()
    wa.report(out)
    assert (out / "report" / "models" / "mine" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("linked", ["video", "depth", "model"])
def test_a_link_out_of_the_scored_folder_is_scored_but_drawn_only_on_request(place, results, out, tmp_path, linked):
    video, private = place(**SMALL), tmp_path / "private"
    link = {"video": video, "depth": sidecars(video) / "depth_metric.npy", "model": video.parent}[linked]
    private.mkdir()
    link.symlink_to(link.rename(private / link.name))
    (record,) = wa.score(results, out=out, metrics=QUICK).records()
    assert record.metrics[SCENE].raw > 0.9

    def pictures(**options):
        wa.report(out, samples=[video.stem], **options)
        return [path for path in (out / "report" / "models").rglob("*") if path.suffix in (".jpg", ".png")]

    assert not pictures()
    assert "symbolic link leads out" in next((out / "report").glob("models/*/memory-*.html")).read_text()
    assert pictures(pictures_from=private)
    assert not pictures()
    assert pictures(pictures_from=private, video=True) and list(out.glob("report/videos/*.mp4"))
    link.unlink()
    # With its depth gone, the video's own frames are the model's to show.
    assert {path.suffix for path in pictures()} == ({".jpg"} if linked == "depth" else set())
    assert not (out / "report" / "videos").exists()


@pytest.mark.parametrize("ledger", ["kept", "deleted"])
def test_the_folder_holds_only_what_the_last_command_allows_and_the_users_files(place, results, out, tmp_path, ledger):
    def media(**options):
        if ledger == "deleted":
            (out / ".cache" / "report").unlink(missing_ok=True)
        wa.report(out, **options)
        return {path for path in (out / "report").rglob("*") if path.suffix in (".jpg", ".png", ".mp4")}

    def owners(paths):
        return {path.relative_to(out / "report").parts[1].partition("-")[0] for path in paths}

    truth = place("truth", **SMALL).parent.rename(tmp_path / "truth")
    place("ours", "yaw_loop_180", "forgets", **SMALL), place("leaves", "yaw_loop_180", "relit", **SMALL)
    wa.score(results, out=out, metrics=[GATE, SCENE], reference=truth)
    assert owners(media()) == {"ours", "leaves"}
    assert owners(media(ground_truth=True)) == {"ours", "leaves", "truth"}
    shown = wa.report(out, samples=TURN, video=True)
    assert "truth is not in the video" in shown.notices[-1]
    mine = {next(out.glob("report/models/ours-*/memory*/observation.png")).with_name("notes.png")}
    mine |= {shown.videos[0].with_name(name) for name in ("mine.mp4", "mine-0123abcd.mp4")}
    for path in mine:
        path.write_bytes(shown.videos[0].read_bytes() if path.name == "mine.mp4" else b"mine")
    shutil.rmtree(results / "leaves")
    wa.score(results, out=out, metrics=[GATE, SCENE], reference=truth)
    assert owners(media() - mine) == {"ours"}
    assert media(pictures="none") == mine


def test_the_folder_that_the_user_names_may_itself_be_a_link(place, results, out, tmp_path):
    place(**SMALL)
    (tmp_path / "shortcut").symlink_to(results)
    wa.score(tmp_path / "shortcut", out=out, metrics=QUICK)
    assert not wa.report(out).notices and list((out / "report").rglob("*-first.jpg"))
