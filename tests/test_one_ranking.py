"""Every view draws one ranking, and what it shows beside the score."""

import io
import json
import re

import msgspec
import pandas as pd
import pytest
from in_process import command
from msgspec import Raw
from msgspec.structs import replace
from planted import bare, plant, plant_scores, record, result, unmeasured
from support import FIDELITY, FOLLOWING, GATE, RECALL, SCENE, decode, encode

import worldatlas_eval as wa
from worldatlas_eval.results.leaderboard import outline_after
from worldatlas_eval.results.store import read_models

PSNR = "reference_psnr"


def ranks(board):
    return [[(row.rank, row.model, row.score) for row in ranking.rows] for ranking in board.every_ranking]


def with_details(score, **details):
    return replace(result(score, "experimental"), details=Raw(msgspec.json.encode(details)))


@pytest.mark.parametrize(
    ("metrics", "ranked_by", "provisional"),
    [
        ([GATE, SCENE], SCENE, False),
        ([GATE, FOLLOWING, RECALL, FIDELITY], RECALL, False),
        ([GATE], GATE, False),
        ([FOLLOWING], FOLLOWING, True),
        (["a_plug_ins"], "a_plug_ins", True),
    ],
)
def test_any_subset_of_metrics_ranks_alike_in_every_view(out, metrics, ranked_by, provisional):
    for name, score in (("a", 0.0), ("b", 1.0)):
        others = dict.fromkeys(metrics, result(1 - score)) | ({GATE: result(1.0)} if GATE in metrics else {})
        plant(out, name, [bare(0, **others | {ranked_by: result(score)})])
    outline, _ = outline_after(out, read_models(out)[:1])
    board = wa.leaderboard(out)
    (ranking,) = board.every_ranking
    assert (ranking.ranked_by, ranking.provisional) == (ranked_by, provisional)
    assert ranks(board) == ranks(outline) == [[(1, "b", 1.0), (2, "a", 0.0)]]
    assert re.findall(r'index.html">(\w)</a>', wa.report(out).index.read_text())[:2] == ["b", "a"]
    assert wa.audit(out).cases[ranked_by][0].higher.model == "b"
    assert wa.compare("b", "a", out=out, metrics=ranked_by).metrics[0].differences[0].difference == 1


def test_rank_by_lasts_until_it_is_changed_and_a_default_does_not(out):
    plant(out, "a", [bare(0, **{GATE: result(1.0), SCENE: result(0.9)})])
    assert wa.leaderboard(out).ranked_by == SCENE
    plant(out, "a", [record(0, 0.2, **{SCENE: 0.9})]), plant(out, "b", [record(0, 0.6)])
    assert wa.leaderboard(out, as_before=True).models[0].model == "b"
    wa.leaderboard(out, rank_by="scene_f1", seed=3)
    assert outline_after(out, read_models(out))[0].models[0].model == "a"
    kept = wa.leaderboard(out, as_before=True)
    assert (kept.ranked_by, kept.seed, wa.leaderboard(out).ranked_by) == (SCENE, 3, None)


def test_score_ends_with_the_leaderboards_ranking_and_refuses_a_second_suite(rendered, results, out, tmp_path):
    frames = decode(rendered())[::20]
    for name, shift in (("truth", 0), ("far", 40), ("near", 10)):
        (results / name).mkdir(parents=True)
        encode(results / name / "x.mkv", [frame // 2 + shift for frame in frames], "ffv1", "bgr0")
    options = ("--suite", "reference", "--reference", results / "truth", "--metrics", "psnr", "--out", out)
    command("score", results / "near", *options)
    assert re.search(r"1 near +28.13\d *\n +2 far +16.09", command("score", results / "far", *options).stdout)
    assert [(row.rank, row.model) for row in wa.leaderboard(out).models] == [(1, "near"), (2, "far")]

    done = command("score", results / "truth", "--metrics", GATE, "--out", out)
    assert done.returncode == 2 and "own --out" in done.stderr and not (out / "truth").exists()
    (tmp_path / "c.yaml").write_text("settings: {sampled_frames: 3}")
    done = command("score", results / "far", *options, "--config", tmp_path / "c.yaml")
    assert "near" not in done.stdout and "only the models of this run" in done.stderr


@pytest.mark.parametrize("normalize", [lambda raw: raw / 70, lambda raw: min(raw / 25, 1), lambda raw: raw / (1 + raw)])
def test_a_lead_is_in_decibels_whatever_the_normalization(out, normalize):
    for name, level in (("a", 23.33), ("b", 20.0)):
        rows = [replace(result(level + n), normalized=normalize(level + n)) for n in range(6)]
        plant(out, name, [bare(n, suite="reference", **{PSNR: one}) for n, one in enumerate(rows)], suite="reference")
    (ranking,) = wa.leaderboard(out).every_ranking
    assert "a leads b by 3.33 over 6 samples, which is more than chance" in (out / "leaderboard.md").read_text()
    low, high = ranking.shown_interval(ranking.rows[0])
    assert 23.33 < low < ranking.shown_score(ranking.rows[0]) == pytest.approx(25.83) and 25.83 < high < 28.33


def test_models_and_the_ceiling_may_have_been_scored_on_different_metrics(out):
    plant(out, "a", [record(0, 0.5)]), plant(out, "b", [record(0, 0.6, **{RECALL: 0.7, FOLLOWING: 0.1})])
    plant(out, "truth", [record(0, 0.9)], is_reference=True)
    assert [row.model for row in wa.leaderboard(out, rank_by="recall").models] == ["b", "a"]
    assert "ceiling" in wa.report(out).index.read_text()


def test_the_leaderboard_and_compare_make_one_test(out):
    plant_scores(out, "a", [0.9, 0.5, 0.7, 0.8, 0.6, 0.4, 0.9]), plant_scores(out, "b", [0.5] * 7)
    ranked = wa.leaderboard(out).models[0].versus_next
    (compared,) = wa.compare("a", "b", out=out, metrics="score").metrics[0].differences
    assert (ranked.difference, ranked.interval, ranked.p_value) == (
        compared.difference,
        compared.interval,
        compared.p_value,
    )


def test_the_published_rules_also_show_the_ungated_mean(out):
    rows = [record(0, 0.8), record(1, 1.0, gate=0.0), record(2, 0.6, **{SCENE: None})]
    plant(out, "a", rows, "worldatlas")
    (row,) = wa.leaderboard(out).models
    assert row.ungated_score == pytest.approx((3 * 0.8 + 0.9) / 4) and row.memory_score < 0.5
    for text in ((out / "leaderboard.md").read_text(), wa.report(out).index.read_text()):
        assert "0.825" in text and "Compare it with that leaderboard" in text
    assert pd.read_csv(out / "leaderboard.csv").ungated_score[0] == pytest.approx(0.825)
    plant(out, "a", rows)
    assert wa.leaderboard(out).models[0].ungated_score is None


def test_how_much_was_tested_stands_beside_recall_everywhere(out):
    tested = [with_details(0.9, share_that_returned=share, seconds_out_of_view=40 * share) for share in (0.2, 0.5)]
    old = [with_details(0.9), with_details(0.9, share_that_returned=None, seconds_out_of_view="long")]
    plant(out, "a", [bare(n, **{RECALL: one}) for n, one in enumerate(tested + old)])
    plant(out, "old", [bare(n, **{RECALL: with_details(0.5)}) for n in range(4)])
    columns = wa.leaderboard(out).provisional[0].metrics[RECALL].columns
    assert columns == {"share_that_returned": 0.35, "seconds_out_of_view": 14}
    printed = [command("compare", "a", "old", "--out", out, "--format", form).stdout for form in ("table", "latex")]
    for text in (*printed, (out / "leaderboard.md").read_text(), wa.report(out).index.read_text()):
        assert all(words in text for words in ("Came back", "0.350", "Away (s)", "14.000"))
    assert pd.read_csv(out / "leaderboard.csv")[f"{RECALL}.seconds_out_of_view"][0] == 14
    compared = pd.read_csv(io.StringIO(command("compare", "a", "old", "--out", out, "--format", "csv").stdout))
    assert compared.model_share_that_returned[0] == 0.35
    shares = pd.read_csv(wa.export(out).files[0])[f"{RECALL}_share_that_returned"]
    assert sorted(shares.dropna()) == [0.2, 0.5] and len(shares) == 8


def test_a_scene_that_asks_nobody_for_a_revisit_leaves_n(out):
    def enter(name, *recalls):
        rows = (unmeasured(one) if isinstance(one, str) else result(one, "experimental") for one in recalls)
        plant(out, name, [bare(n, **{RECALL: one}) for n, one in enumerate(rows)])
        return {row.model: (row.score_bounds[0], row.total, row.complete) for row in wa.leaderboard(out).provisional}

    enter("a", 0.8, "no_revisit"), enter("broken", 0.4, "invalid_input")
    assert enter("b", 0.6, "no_revisit") == {"a": (0.8, 1, True), "b": (0.6, 1, True), "broken": (0.4, 1, True)}
    board = json.loads((out / "leaderboard.json").read_text())
    assert board["total"] == len(board["untested"][RECALL]) == 1 and "no revisit to make" in board["notes"][0]
    assert enter("b", 0.6, 0.4)["a"] == (0.4, 2, False)
    assert enter("b", 0.9, "tracking_lost")["b"] == (0.45, 2, False)
    enter("a", "no_revisit"), enter("broken", "no_revisit")
    assert enter("b", "no_revisit") == {} and wa.leaderboard(out).total == 1


def test_such_a_scene_stays_in_the_official_score(out):
    plant(out, "a", [record(0, 0.8, **{RECALL: 0.9}), record(1, 0.4, **{RECALL: unmeasured("no_revisit")})])
    (row,) = wa.leaderboard(out).models
    assert (row.score, row.total, row.metrics[RECALL].total) == (pytest.approx(0.6), 2, 1)


def test_compare_and_the_figures_have_every_duration(out):
    curve = [{"seconds": seconds, "recall": 0.5} for seconds in (1, 2)]
    for name, scores in (("a", (0.9, 0.2)), ("b", (0.5, 0.5))):
        rows = [
            replace(bare(n, **{RECALL: with_details(score, by_time_out_of_view=curve)}), duration_bucket=bucket)
            for n, (score, bucket) in enumerate(zip(scores, ("60s", "30s"), strict=True))
        ]
        plant(out, name, rows)
    plant(out, "long", rows[:1])
    found = wa.compare("a", "b", out=out).every_duration
    assert {one.duration: round(one.metrics[0].differences[0].difference, 9) for one in found} == {
        "60s": 0.4,
        "30s": -0.3,
    }
    for form in ("table", "latex", "markdown", "csv"):
        assert re.search(r"(?s)60s.*-0\.3", command("compare", "a", "b", "--out", out, "--format", form).stdout)
    assert "30s are not compared" in command("compare", "a", "long", "--out", out).stdout
    assert "Recall over time, 30s" in wa.report(out).index.read_text()
    wa.export(out, figures=True)
    width = int.from_bytes((out / "figures" / "forgetting.png").read_bytes()[16:20], "big")
    assert width == 2 * 3.4 * 300


def test_a_plug_ins_details_are_its_own(out):
    own = with_details(0.5, revisits=3, per_pair={"mine": 1})
    recall = with_details(0.5, revisits=[{"first_frame": 0, "revisit_frame": 9, "score": 0.5}])
    plant(out, "a", [bare(0, a_plug_ins=own, **{RECALL: recall})])
    assert list(pd.read_csv(wa.export(out).files[1]).metric) == [RECALL]
