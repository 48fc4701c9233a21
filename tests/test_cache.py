"""Running again does the missing work, all of it, and no more."""

import dataclasses
import os
import shutil

import numpy as np
import pytest
from in_process import SMALL, without_workers  # noqa: F401
from support import CONSISTENCY, FIDELITY, GATE, PROBE, QUICK, RENDERING, SCENE, STRICT, rewrite, sidecars

import worldatlas_eval as wa
from worldatlas_eval.core.outdir import OutDir
from worldatlas_eval.readers import npy
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.rollout import identity
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run import cache
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.run.evaluate import evaluate
from worldatlas_eval.run.pool import Pool

pytestmark = pytest.mark.usefixtures("without_workers")


@pytest.fixture
def rescore(results, out, tmp_path, monkeypatch):
    """Scores in this process, and gives the metrics that had to be computed."""
    computed = []

    def in_process(pool, function, request):
        computed.extend(request.metrics)
        return evaluate(request, Resources("cpu"))

    monkeypatch.setattr(Pool, "call", in_process)

    def run(config="", folder=results, **options):
        computed.clear()
        (tmp_path / "mine.yaml").write_text(config)
        wa.score(folder, **{"out": out, "metrics": QUICK, "config": tmp_path / "mine.yaml"} | options)
        return sorted(computed)

    return run


@pytest.fixture
def video(place, rescore):
    video = place(**SMALL)
    assert rescore() == sorted(QUICK)
    return video


def stored(out):
    return {path.name: path.read_bytes() for path in (out / "model").glob("*.json*")}


def test_nothing_changed(video, rescore, out):
    before = stored(out)
    assert rescore() == []
    os.utime(video)
    assert rescore() == []
    assert rescore(cache=False) == sorted(QUICK)
    assert stored(out) == before


def test_a_setting_redoes_the_metrics_that_use_it_and_going_back_is_free(video, rescore):
    assert rescore("settings: {voxel_size: 0.1}") == [SCENE]
    assert rescore("settings: {max_pair_distance: 0.1}") == sorted(QUICK)
    assert rescore() == []


def test_an_unchanged_model_opens_no_cache_entry_and_says_the_same(video, place, results, out, monkeypatch):
    shutil.rmtree(sidecars(place("bare", **SMALL)))
    place("bare", seed=1, **SMALL).write_bytes(b"broken")
    first, before = wa.score(results, out=out, metrics=QUICK), stored(out)
    monkeypatch.delattr(cache.Cache, "load")
    again = wa.score(results, out=out, metrics=QUICK)
    assert (again.problems, again.notices, again.summaries) == (first.problems, first.notices, first.summaries)
    assert (again.reused, len(again.problems), stored(out)) == (3, 2, before)


def test_an_unchanged_models_summary_follows_the_others(video, place, rescore, out):
    for name in ("second", "third"):
        place(name, **SMALL), place(name, seed=1, **SMALL)
    rescore()
    assert wa.read_summary(out / "model").total == 2 and not (out / "model" / "superseded").exists()


def test_normalization_rescores_nothing(video, rescore, out):
    assert rescore("normalization: {memory_rendering_recovery: {upper: 2}}") == []
    result = wa.read_scores(out / "model")[0].metrics[RENDERING]
    assert result.normalized == result.raw / 2


@pytest.mark.parametrize("hashed_bytes", [identity.HASHED_BYTES, 0])
@pytest.mark.parametrize(
    ("name", "redone"),
    [("intrinsics.npy", sorted(QUICK)), ("depth_metric.npy", sorted(QUICK)), (None, sorted(QUICK))],
)
def test_an_edit_that_keeps_size_and_time_is_noticed(place, rescore, monkeypatch, name, redone, hashed_bytes):
    monkeypatch.setattr(identity, "HASHED_BYTES", hashed_bytes)
    video = place(**SMALL)
    rescore()
    path = sidecars(video) / name if name else video
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2 // 4 * 4)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rescore() == redone


def test_files_that_come_and_go_are_noticed(video, rescore):
    (sidecars(video) / "camera_model.json").write_text('{"camera_type": "MEI"}')
    assert rescore() == sorted(QUICK)
    (sidecars(video) / "depth_valid_mask.npz").unlink()
    assert rescore() == sorted(QUICK)


def test_a_cloud_that_an_action_file_names_is_an_input(video, rescore):
    payload = '{"observation_point_cloud_path": "a.npy", "revisit_point_cloud_path": "a.npy"}'
    video.with_name(f"{video.stem}_actions.json").write_text(payload)
    for points in (np.eye(3), 2 * np.eye(3)):
        np.save(video.with_name("a.npy"), points)
        assert rescore(metrics=[*QUICK, PROBE]) == [PROBE]


def test_poses_that_an_action_file_names_are_an_input(video, rescore):
    video.with_name(f"{video.stem}_actions.json").write_text('{"camera_npz": "/elsewhere/camera.npz"}')
    poses = np.load(sidecars(video) / "poses_c2w.npy")
    assert rescore(metrics=[STRICT]) == [STRICT]
    for commanded in (poses, poses[[0] * len(poses)]):
        np.savez(video.with_name("camera.npz"), extrinsics_c2w=commanded)
        assert rescore(metrics=[GATE, STRICT]) == [STRICT]


def test_options_for_commands_are_settings(video, rescore, out, results):
    options = {"dialect": "HY_WorldPlay", "laps": 2, "command_convention": "w2c"}
    rescore(**options)
    assert [wa.read_summary(out / "model").config.settings[key] for key in options] == ["hy-worldplay", 2, "w2c"]
    for wrong in ({"dialect": "mine"}, {"laps": 0}, {"command_convention": "up"}):
        with pytest.raises(wa.UsageError, match=next(iter(wrong))):
            wa.check(results, **wrong)


def test_a_moved_folder_is_not_scored_again(video, rescore, results, tmp_path, out):
    results.rename(tmp_path / "moved")
    assert rescore(folder=tmp_path / "moved") == []
    assert "moved" in wa.read_scores(out / "model")[0].prediction_path


def test_weights_precision_and_revision_are_in_the_key(tmp_path, out, monkeypatch):
    (tmp_path / "c.yaml").write_text("settings: {dino_weights: w}")

    def keys(precision="auto"):
        return (
            CacheKeys(wa.load_config(tmp_path / "c.yaml"), precision, OutDir(out)).of(RolloutFiles("video", "")).metrics
        )

    def differing(other):
        return {name for name in first if first[name] != other[name]}

    (tmp_path / "w").write_bytes(b"one")
    first, with_dino = keys(), {FIDELITY, CONSISTENCY, "memory_half_life"}
    assert differing(keys("fp32")) == with_dino
    (tmp_path / "w").write_bytes(b"two")
    assert differing(keys()) == with_dino
    monkeypatch.setitem(wa.all_metrics(), SCENE, dataclasses.replace(wa.all_metrics()[SCENE], revision=99))
    assert differing(keys()) == with_dino | {SCENE}


def test_passing_failures_are_tried_again_and_broken_files_are_not(video, rescore, results, out):
    config = "settings: {dino_weights: absent}"
    assert rescore(config, metrics=[FIDELITY]) == rescore(config, metrics=[FIDELITY]) == [FIDELITY]
    video.write_bytes(b"broken")
    assert (rescore(), rescore()) == (sorted(QUICK), [])
    assert not wa.score(results, out=out, metrics=QUICK).ok


@pytest.mark.parametrize(
    "damage", [lambda data: data[:50], lambda data: b"", lambda data: data.replace(b"true", b"null")]
)
def test_a_damaged_entry_is_recomputed(video, rescore, out, damage):
    before, (entry,) = stored(out), (out / ".cache" / "rollouts" / "model").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert rescore() == sorted(QUICK)
    assert stored(out) == before


def test_limit_and_metrics_destroy_nothing(video, place, rescore, out):
    other = place(seed=1, **SMALL)
    rescore()
    before = stored(out)
    os.utime(other)
    assert rescore(limit=1, metrics=[GATE], cache=False) == [GATE]
    assert stored(out) == before

    rescore("settings: {voxel_size: 0.1}", limit=1)
    assert wa.read_scores(out / "model")[1].metrics[SCENE].reason.code == "not_scored"
    (kept,) = (out / "model" / "superseded").iterdir()
    assert (kept / "scores.jsonl").read_bytes() == before["scores.jsonl"]
    assert rescore() == [] and stored(out) == before


def test_a_stale_score_is_never_shown(video, rescore, out):
    rescore("settings: {voxel_size: 0.1, min_sift_matches: 5}", metrics=[GATE])
    assert set(wa.read_scores(out / "model")[0].metrics) == {GATE, RENDERING}
    rewrite(sidecars(video) / "intrinsics.npy", lambda cameras: cameras[0])
    rescore(metrics=[GATE])
    assert set(wa.read_scores(out / "model")[0].metrics) == {GATE}


def test_files_that_change_while_they_are_scored_are_not_cached(place, results, out, monkeypatch):
    video = place(**SMALL)

    def interfered_with(pool, function, request):
        video.write_bytes(video.read_bytes())
        return evaluate(request, Resources("cpu"))

    monkeypatch.setattr(Pool, "call", interfered_with)
    (problem,) = wa.score(results, out=out, metrics=[GATE]).problems
    assert "changed while" in problem.message


def test_another_folder_under_the_same_name_does_not_erase_the_first(video, rescore, place, out, tmp_path):
    before = stored(out)["scores.jsonl"]
    shutil.copytree(place("other", "yaw_loop_180", "frozen", **SMALL).parent, tmp_path / "elsewhere" / "model")
    rescore(folder=tmp_path / "elsewhere")
    assert [path.read_bytes() for path in out.glob("model/superseded/*/scores.jsonl")] == [before]


def test_input_that_was_away_for_a_run_costs_nothing(video, rescore, out, tmp_path):
    before = stored(out)
    for path in (sidecars(video), sidecars(video) / "depth_metric.npy"):
        path.rename(tmp_path / "away")
        rescore()
        assert stored(out)["scores.jsonl"] == before["scores.jsonl"]
        (tmp_path / "away").rename(path)
        assert rescore() == [] and stored(out) == before


def test_sidecars_that_were_removed_on_purpose_take_their_scores_with_them(video, rescore, results, out):
    before = stored(out)["scores.jsonl"]
    shutil.rmtree(sidecars(video))
    assert "--no-cache" in wa.score(results, out=out, metrics=QUICK).alerts[0]
    rescore(cache=False)
    run = wa.score(results, out=out, metrics=QUICK)
    assert run.ok and run.records()[0].metrics[GATE].reason.code == "missing_poses"
    assert [path.read_bytes() for path in out.glob("model/superseded/*/scores.jsonl")] == [before]


def test_a_new_video_does_not_inherit_the_scores_of_the_old_one(video, rescore, rendered, out):
    shutil.rmtree(sidecars(video))
    shutil.copy(rendered(behaviour="frozen", **SMALL), video)
    rescore()
    assert wa.read_scores(out / "model")[0].metrics[GATE].raw is None


@pytest.mark.parametrize("kind", [TypeError, RuntimeError, KeyError])
def test_a_bug_in_a_reader_is_not_blamed_on_the_file_or_cached(place, rescore, out, monkeypatch, kind):
    def bug(*_):
        raise kind("ours")

    place(**SMALL)
    with monkeypatch.context() as patch:
        patch.setattr(npy, "_skip", bug)
        rescore(metrics=[GATE])
    assert wa.read_scores(out / "model")[0].metrics[GATE].reason.code == "backend_failed"
    assert rescore(metrics=[GATE]) == [GATE] and wa.read_scores(out / "model")[0].metrics[GATE].raw is not None


def test_a_file_that_was_called_broken_is_read_again_by_other_readers(video, rescore, monkeypatch):
    (sidecars(video) / "depth_valid_mask.npz").write_bytes(b"broken")
    rescore()
    monkeypatch.setattr(cache, "readers_fingerprint", lambda: "mended")
    assert rescore() == [SCENE] and rescore() == []


def test_a_smaller_manifest_keeps_a_copy_and_a_model_that_is_gone_is_named(
    video, place, rescore, results, out, tmp_path
):
    place(seed=1, **SMALL), place("old", **SMALL)
    rescore()
    before = stored(out)["scores.jsonl"]
    shutil.rmtree(results / "old")
    (tmp_path / "one.jsonl").write_text(f'{{"sample_id": "{video.stem}"}}')
    notices = wa.score(results / "model", out=out, metrics=QUICK, manifest=tmp_path / "one.jsonl").notices
    assert [path.read_bytes() for path in out.glob("model/superseded/*/scores.jsonl")] == [before]
    assert "4 earlier scores" in notices[-2] and str(out / "old") in notices[-1]


def test_only_files_that_are_away_keep_their_scores(place, results, out):
    def gate(**options):
        run = wa.score(results, out=out, metrics=[GATE, STRICT], **options)
        return run.records()[0].metrics[GATE].status, bool(run.alerts)

    video = place(width=160, height=90, frames=31)
    assert gate() == ("official", False)
    rewrite(sidecars(video) / "poses_c2w.npy", np.linalg.inv)
    assert gate() == ("not_applicable", False)
    shutil.rmtree(sidecars(video))
    assert [gate(estimate_poses=True), gate()] == [("experimental", False), ("not_applicable", False)]


def test_estimating_poses_is_in_the_key_of_the_published_keystrokes(video, rescore):
    shutil.rmtree(sidecars(video))
    assert [rescore("extends: worldatlas", metrics=[STRICT], estimate_poses=flag) for flag in (False, True)] == [
        [STRICT]
    ] * 2
