"""Which samples count: no rank may come from adding, copying, cutting or withdrawing videos."""

import csv
import json
import shutil

import pytest
from in_process import SMALL, command, without_workers  # noqa: F401
from msgspec.structs import replace
from planted import plant, plant_scores, record
from support import GATE, SCENE, decode, encode

import worldatlas_eval as wa

pytestmark = pytest.mark.usefixtures("without_workers")


def filmed(number, score, content=None, **fields):
    fields = {"prediction_path": "/v.mp4", "prediction_sha256": content or f"{number} {score}"} | fields
    return replace(record(number, score), **fields)


def standings(board):
    return [(row.model, round(row.score_bounds[0], 9), row.total) for row in board.models]


def test_samples_that_most_models_lack_are_named_and_left_out(out):
    plant_scores(out, "strong", [0.8] * 3), plant_scores(out, "fair", [0.6] * 3), plant_scores(out, "weak", [0.4] * 12)
    board = wa.leaderboard(out)
    assert standings(board) == [("strong", 0.8, 3), ("fair", 0.6, 3), ("weak", 0.4, 3)]
    assert [(one.model, one.cause, len(one.samples)) for one in board.left_out] == [("weak", "not_shared", 9)]
    assert "weak: 9 samples left out" in command("leaderboard", out).stdout
    assert "9 samples left out" in (out / "leaderboard.md").read_text()
    assert "9 samples left out" in wa.report(out).index.read_text()


def test_a_copy_counts_once_and_is_named_within_and_across_models(out):
    plant(out, "honest", [filmed(0, 0.9, "best"), filmed(1, 0.5), filmed(2, 0.4)])
    plant(out, "copier", [filmed(number, 0.9, "best") for number in range(3)])
    board = wa.leaderboard(out)
    assert standings(board) == [("honest", 0.6, 3), ("copier", 0.3, 3)]
    (twins,) = board.identical_videos
    assert {model: len(ids) for model, ids in twins.samples.items()} == {"copier": 3, "honest": 1}
    assert "copier, honest have 1 identical video" in board.notes[-1]
    shutil.rmtree(out / "honest")
    assert standings(wa.leaderboard(out)) == [("copier", 0.9, 1)]


def test_the_original_counts_whatever_its_copy_is_called(out):
    plant(out, "a", [filmed(1, 0.7, "same", sample_id="0-first"), filmed(1, 0.7, "same")])
    plant(out, "b", [filmed(1, 0.5)])
    assert standings(wa.leaderboard(out)) == [("a", 0.7, 1), ("b", 0.5, 1)]


def test_models_that_share_no_sample_are_each_scored_on_their_own(out):
    plant(out, "few", [filmed(0, 0.9)]), plant(out, "many", [filmed(number, 0.5) for number in range(1, 6)])
    board = wa.leaderboard(out)
    assert standings(board) == [("few", 0.9, 1), ("many", 0.5, 5)] and "different scenes" in board.notes[0]


def test_the_latest_manifest_is_n_whatever_withdrawn_models_had(place, results, out, tmp_path):
    def scored(*seeds):
        rows = (json.dumps({"sample_id": f"memory-yaw_loop_180-room_{seed:03d}"}) for seed in seeds)
        (tmp_path / "m.jsonl").write_text("\n".join(rows))
        wa.score(results, out=out, manifest=tmp_path / "m.jsonl", metrics=[GATE])
        return wa.leaderboard(out, rank_by=GATE)

    place("stays", **SMALL), place("goes", behaviour="frozen", **SMALL), place("goes", seed=1, **SMALL)
    shutil.copytree(results / "goes", results / "goes-too")
    assert scored(0, 1).total == 2
    shutil.rmtree(results / "goes"), shutil.rmtree(results / "goes-too")
    assert standings(scored(0)) == [("stays", 1, 1), ("goes", 0, 1), ("goes-too", 0, 1)]
    assert scored(0, 5, 6).total == 3


@pytest.mark.parametrize(
    ("model", "short"),
    [
        ("b", lambda number: {"sample_id": f"memory-dolly_loop-memory_pool_30s_{number}"}),
        ("b", lambda number: {"duration_bucket": "30s"}),
        ("b-30s", lambda number: {}),
    ],
)
def test_each_duration_has_its_own_ranking(out, model, short):
    plant(out, "a", [filmed(number, 0.5) for number in range(2)])
    plant(out, model, [filmed(number, 0.9, **short(number)) for number in range(3)])
    board = wa.leaderboard(out)
    assert [(one.duration, standings(one)) for one in board.every_duration] == [
        ("60s", [("a", 0.5, 2)]),
        ("30s", [(model, 0.9, 3)]),
    ]
    with (out / "leaderboard.csv").open() as file:
        assert [(row["rank"], row["duration"]) for row in csv.DictReader(file)] == [("1", "60s"), ("1", "30s")]
    assert "Samples of 30s" in wa.report(out).index.read_text() and not any(wa.audit(out).cases.values())


@pytest.mark.parametrize(("stem", "frames"), [("memory-yaw_loop_180-memory_pool_001", 31), ("memory-dolly_loop-x", 5)])
def test_a_cut_is_no_sample(rendered, results, out, stem, frames):
    (results / "cut").mkdir(parents=True)
    encode(results / "cut" / f"{stem}.mp4", decode(rendered(width=96, height=54))[:frames], fps=1)
    assert wa.check(results, metrics="recall").problems[0].code == "short_video"
    (scored,) = wa.score(results, out=out, metrics="recall").records()
    assert scored.metrics["memory_recall"].reason.code == "short_video" and scored.video_frames == frames
    (scored,) = wa.score(results, out=out, metrics="recall", config="worldatlas").records()
    assert scored.metrics["memory_recall"].raw is not None and wa.leaderboard(out).left_out[0].cause == "too_short"


@pytest.mark.parametrize(
    ("stated", "seconds", "counts"), [(60, 37, False), (60, 57, False), (60, 59, True), (5, 4.8, True)]
)
def test_where_a_length_is_stated_the_video_must_be_whole(out, stated, seconds, counts):
    fields = {"duration_bucket": f"{stated}s", "video_frames": 99}
    plant(out, "whole", [filmed(0, 0.61, video_seconds=stated, **fields)])
    plant(out, "cut", [filmed(0, 0.94, video_seconds=seconds, **fields)])
    assert wa.leaderboard(out).models[0].model == ("cut" if counts else "whole")


def test_one_new_name_opens_no_ranking_above_the_real_one(out):
    real = [filmed(number, 0.5, sample_id=f"memory_pool_30s_{number}") for number in range(2)]
    plant(out, "honest", real), plant(out, "sly", [*real, filmed(0, 1.0, sample_id="new")])
    (board,) = wa.leaderboard(out).every_duration
    assert [(one.model, one.cause, one.samples) for one in board.left_out] == [("sly", "not_shared", ["new"])]
    plant(out, "sly", [*real, filmed(0, 1.0, sample_id="memory_pool_1")])
    assert [board.duration for board in wa.leaderboard(out).every_duration] == ["30s", "60s"]


@pytest.mark.parametrize("together", [True, False])
def test_extra_seeds_do_not_enlarge_n_and_dropped_ones_do_not_shrink_it(results, out, tmp_path, together):
    usual = [f"{scene}_{seed}" for scene in "abc" for seed in (0, 1)]
    for model, stems in (("dropper", usual[1:]), ("extra", [*usual, "a_2", "b_2", "c_2", "c_3"])):
        (results / model).mkdir(parents=True)
        for stem in stems:
            (results / model / f"{stem}.mp4").write_text(model + stem)
    (tmp_path / "m.json").write_text(json.dumps([{"sample_id": scene} for scene in "abcd"]))
    options = {"manifest": tmp_path / "m.json", "out": out, "metrics": GATE}
    for folder, pattern in [(results, "{model}/")] if together else [(one, "") for one in sorted(results.iterdir())]:
        wa.score(folder, pattern=pattern + "{sample}_{seed}.mp4", **options)
    board = wa.leaderboard(out)
    assert board.total == len(usual) + 1
    assert [(one.model, one.cause, len(one.samples)) for one in board.left_out] == [("extra", "not_shared", 4)]


@pytest.mark.parametrize("folder_stays", [True, False])
def test_a_model_whose_videos_all_vanish_holds_no_rank_until_they_are_back(place, results, out, tmp_path, folder_stays):
    def refresh():
        run = wa.score(results, out=out, metrics=[GATE])
        return run.ok, [(row.model, row.score) for row in wa.leaderboard(out).models]

    place("best", **SMALL), place("worse", behaviour="frozen", **SMALL)
    before, scores = refresh(), (out / "best" / "scores.jsonl").read_bytes()
    (results / "best").rename(tmp_path / "away")
    if folder_stays:
        (results / "best").mkdir()
    printed = command("score", results, "--out", out, "--metrics", GATE).stdout
    assert "1 worse" in printed and "2 best" in printed
    assert refresh() == refresh() == (False, [("worse", 0), ("best", None)])
    assert (out / "best" / "scores.jsonl").read_bytes() == scores and wa.report(out).index.exists()
    (tmp_path / "away").rename(results / "best")
    assert refresh() == before == (True, [("best", 1), ("worse", 0)])


def test_a_models_name_states_the_length_too(out):
    for name, seconds in (("whole-30s", 30), ("cut-30s", 12)):
        plant(out, name, [filmed(0, 1 / seconds, model=name, video_frames=99, video_seconds=seconds)])
    assert [(one.model, one.cause) for one in wa.leaderboard(out).left_out] == [("cut-30s", "too_short")]


def test_where_no_length_is_stated_the_other_models_set_it(out):
    for name, seconds in (("whole", 60), ("padded", 6000), ("half", 25), ("cut", 5)):
        plant(out, name, [filmed(0, 1 / seconds, video_frames=99, video_seconds=seconds)])
    assert [(one.model, one.cause) for one in wa.leaderboard(out).left_out] == [("cut", "too_short")]


def test_a_metric_that_never_had_its_input_is_blank_even_where_the_gate_failed(out):
    plant(out, "a", [record(number, 0.5, gate=float(number), memory_scene_f1=None) for number in range(2)])
    (row,) = wa.leaderboard(out).models
    assert (row.metrics[SCENE].task_mean, row.metrics[SCENE].measured, row.memory_score) == (None, 0, None)
    assert all(group.task_means[SCENE] is None for group in row.breakdowns["loop"].values())


def test_seeds_of_one_scene_are_one_cluster(out):
    def rows(seeds, lead):
        scenes = enumerate((0.2, 0.5, 0.7))
        return [
            filmed(0, score + lead, f"{lead}{n}{k}", sample_id=f"{n}_seed{k}")
            for n, score in scenes
            for k in range(seeds)
        ]

    found = []
    for seeds in (1, 8):
        plant(out, "a", rows(seeds, 0.1)), plant(out, "b", rows(seeds, 0))
        found.append(wa.leaderboard(out).models[0])
    assert found[1].score_interval == pytest.approx(found[0].score_interval)
    assert (found[1].versus_next.p_value, found[1].versus_next.shared_clusters) == (0.25, 3)


def test_an_old_manifest_does_not_rule_models_that_were_scored_without_one(out):
    plant(out, "withdrawn", [filmed(number, 0.3) for number in (7, 8, 9)], manifest_order=1)
    plant(out, "a", [filmed(0, 0.9)]), plant(out, "b", [filmed(0, 0.5)])
    assert standings(wa.leaderboard(out)) == [("a", 0.9, 1), ("b", 0.5, 1), ("withdrawn", 0, 1)]


def test_the_reference_is_the_ceiling_of_every_duration_and_is_ranked_in_none(out):
    plant(out, "a-30s", [filmed(0, 0.5)]), plant(out, "truth", [filmed(0, 0.9)], is_reference=True)
    (board,) = wa.leaderboard(out).every_duration
    assert (standings(board), board.ceiling.score) == ([("a-30s", 0.5, 1)], 0.9)


def test_a_model_with_nothing_measured_heads_no_ranking(rendered, results, out):
    for name, content in (("bare", rendered(**SMALL).read_bytes()), ("junk", b"no video")):
        (results / name).mkdir(parents=True)
        (results / name / "x.mp4").write_bytes(content)
    wa.score(results, out=out, metrics="recall")
    board = wa.leaderboard(out)
    assert not board.models and [(row.rank, row.model) for row in board.provisional] == [(1, "bare"), (2, "junk")]
    (out / "junk" / "scores.jsonl").write_text("")
    assert "is empty" in command("leaderboard", out).stderr


def test_score_ranks_a_model_under_each_of_its_durations(place, results, out):
    for model, behaviour, stems in (("both", "perfect", ("1", "30s_1")), ("short", "frozen", ("30s_1",))):
        for seed, stem in enumerate(stems):
            video = place(model, behaviour=behaviour, seed=seed)
            (results / model / f"memory_pool_{stem}.mp4").symlink_to(video.rename(video.with_suffix(".kept")))
    table = command("score", results, "--out", out, "--metrics", GATE).stdout.partition("sample, 30s")[2]
    assert "1 both" in table and "2 short" in table
