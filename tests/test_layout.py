import os
import shutil
import unicodedata

import numpy as np
import pytest
from support import GATE, sidecars
from vipe_files import write_vipe

import worldatlas_eval as wa
from worldatlas_eval.run.plan import Inputs, find_work


def found(results, manifest=None, vipe_results=None):
    models = find_work(results, Inputs(manifest=manifest, vipe_results=vipe_results)).models
    return {model.name: [rollout.sample.sample_id for rollout in model.rollouts] for model in models}


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_what_is_no_rollout_is_passed_over(results):
    touch(results, "a/x.mp4", "a/y.MOV", "a/._x.mp4", "a/x_vis.mp4", "a/generation_records.jsonl", "a/rgb/z.mp4")
    touch(results, "b/memory_loop/x.WebM", "b/other_suite/z.mp4", "_conditioning/z.mp4", "vipe_results/rgb/z.mp4")
    assert found(results) == {"a": ["x", "y"], "b": ["x"]}
    assert found(results / "a") == {"a": ["x", "y"]}
    assert found([results / "b" / "memory_loop"]) == {"b": ["x"]}


@pytest.mark.parametrize(
    ("strays", "stems"),
    [
        (["teaser"], ["memory-dolly_loop-1"]),
        (["memory-dolly_loop-1"], ["memory-dolly_loop-1"]),
        (["x"], ["x", "y"]),
        (["memory-notes"], ["x"]),
        (["x", "y", "z"], ["x", "y"]),
        (["memory-dolly_loop-1"], ["x", "y"]),
        (["memory-dolly_loop-1", "memory-dolly_loop-2", "memory-dolly_loop-3"], ["x", "y"]),
    ],
)
def test_stray_videos_do_not_hide_the_models_beside_them(results, strays, stems):
    touch(results, *(f"{stem}.mp4" for stem in strays), *(f"{model}/{stem}.mp4" for model in "ab" for stem in stems))
    work = find_work(results, Inputs())
    assert [model.name for model in work.models] == ["a", "b"] and f"{strays[0]}.mp4" in work.alerts[0]
    named = find_work(results, Inputs(model="mine"))
    assert [row.sample.sample_id for row in named.models[0].rollouts] == strays and not named.alerts


def test_a_models_own_subfolder_is_no_model(results):
    touch(results, "x.mp4", "y.mp4", "previews/small.mp4")
    assert found(results) == {"results": ["x", "y"]} and not find_work(results, Inputs()).alerts
    touch(results, "previews/x.mp4")
    assert found(results) == {"results": ["x", "y"]} and "--model results" in find_work(results, Inputs()).alerts[0]


def test_a_name_that_cannot_be_used_costs_only_its_submission(results):
    touch(results, "report/x.mp4", "Perfect/x.mp4", "perfect/x.mp4", "z/x.mp4")
    work = find_work(results, Inputs())
    assert [model.name for model in work.models] == ["perfect", "z"] and len(work.alerts) == 2
    assert [model.name for model in find_work(results, Inputs(), ["Perfect"]).models] == ["Perfect", "z"]
    with pytest.raises(wa.UsageError, match="cannot be a model's name"):
        found(results / "report")


def test_two_models_cannot_share_a_name(results):
    touch(results, "one/model/x.mp4", "two/Model/x.mp4")
    with pytest.raises(wa.UsageError, match="Two models are named"):
        found([results / "one", results / "two"])


def test_accents_match_however_they_are_composed(results, tmp_path):
    touch(results, unicodedata.normalize("NFD", "café.mp4"))
    (tmp_path / "manifest").write_text('{"sample_id": "caf\\u00e9"}')
    assert find_work(results, Inputs(manifest=tmp_path / "manifest")).models[0].rollouts[0].files


def test_awkward_paths_links_and_read_only_folders(place, results, out):
    target = place("[red]模型 (v2) %d:")
    links = results / "linked"
    links.mkdir()
    (links / "另一个 [1].MP4").symlink_to(target)
    for folder in (links, target.parent):
        folder.chmod(0o555)
    records = wa.score(results, out=out, metrics=[GATE]).records()
    assert [(record.model, record.sample_id, record.metrics[GATE].raw) for record in records] == [
        ("[red]模型 (v2) %d:", target.stem, 1),
        ("linked", "另一个 [1]", 1),
    ]


def test_sidecars_beside_a_link_come_before_its_targets(place, results, out):
    link, target = place("link", "yaw_loop_180", "frozen"), place("target")
    link.unlink()
    link.symlink_to(target)
    assert wa.score(link.parent, out=out, metrics=[GATE]).problems[0].message.startswith(str(link.parent))
    target.unlink()
    (problem,) = wa.score(link.parent, out=out, metrics=[GATE]).problems
    assert problem.code == "read_failed" and "link to a file that is not there" in problem.message


def test_a_file_name_that_is_not_text_is_reported(results):
    touch(results, "x.mp4", os.fsdecode(b"\xff.mp4"))
    work = find_work(results, Inputs())
    assert len(work.models[0].rollouts) == 1 and "Rename it" in work.notices[0]


def test_a_named_vipe_folder_serves_one_model_only(place, results, out, tmp_path):
    video = place("a", width=32, height=24)
    arrays = [np.load(sidecars(video) / f"{name}.npy") for name in ("poses_c2w", "intrinsics", "depth_metric")]
    shutil.rmtree(sidecars(video))
    vipe = write_vipe(video, *arrays, np.arange(61), tmp_path / "vipe" / "a")
    for named in (vipe, vipe.parent):
        assert wa.score(results, out=out, metrics=[GATE], vipe_results=named).records()[0].metrics[GATE].raw == 1
    shutil.copytree(results / "a", results / "b")
    with pytest.raises(wa.UsageError, match="no pose/ folder"):
        found(results, vipe_results=vipe)
    work = find_work(results, Inputs(vipe_results=vipe.parent))
    assert [model.places.vipe_results for model in work.models] == [str(vipe), None] and "for b in" in work.notices[0]


def test_which_folders_of_pictures_are_rollouts(results):
    folders = ("ocean_depths", "gas_mask", "room", "room_depth", "start_frames", "clip_frames")
    touch(results, "m/clip.mp4", *(f"m/{name}/{number}.png" for name in folders for number in range(2)))
    assert found(results) == {"m": ["clip", "gas_mask", "ocean_depths", "room"]}
