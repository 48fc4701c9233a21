import csv
import json
import shutil
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest
import schemas
from hypothesis import given
from hypothesis import strategies as st
from in_process import SMALL, command, without_workers  # noqa: F401
from planted import plant, plant_scores, record, result
from scipy import stats
from support import ALIGNED, FIDELITY, GATE, QUICK, RENDERING, SCENE, lines, rewrite, sidecars

import worldatlas_eval as wa
from worldatlas_eval.core.manifest import load_manifest
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.suites.memory_loop.suite import MEMORY_LOOP

pytestmark = pytest.mark.usefixtures("without_workers")


def test_task_means_coverage_and_bounds_by_hand(out):
    rows = [record(0, 0.8), record(1, 0.9, gate=0.0), record(2, 0.6, memory_scene_f1=None), record(3, 0.7, gate=None)]
    plant(out, "a", rows)
    plant(out, "b", [record(number, 0.1, gate=None) for number in range(5)], manifest_order=1)
    row = wa.leaderboard(out).models[0]
    scene = row.metrics[SCENE]
    assert (scene.task_mean, scene.measured, scene.total, scene.suite_score) == (0.4, 2, 5, None)
    assert (*scene.bounds, scene.mean, scene.gate_passing_mean) == pytest.approx((0.16, 0.76, 0.8, 0.8))
    assert scene.reasons == {"missing_depth": 1, "missing_video": 1}
    assert (row.memory_score, row.gate_rate) == pytest.approx(((3 * 1.4 / 3 + 0.4) / 4, 2 / 3))
    assert (row.complete, row.measured, row.suite_score) == (False, 2, None)
    city = row.breakdowns["scene"]["city"]
    assert (city.total, city.task_means[FIDELITY], city.measured[SCENE]) == (3, pytest.approx(0.7), 1)


def test_dropping_hard_samples_does_not_lift_a_model(out):
    plant_scores(out, "honest", [0.9, 0.9, 0.2, 0.2])
    plant_scores(out, "weak", [0.1] * 4)
    plant_scores(out, "picky", [0.95, 0.95])
    honest, picky, _ = wa.leaderboard(out).models
    assert (honest.model, honest.suite_score) == ("honest", pytest.approx(0.55))
    assert (picky.rank, picky.memory_score, picky.complete) == (2, 0.95, False)
    assert honest.versus_next.shared_samples == 2
    assert r"0.950\*" in (out / "leaderboard.md").read_text()


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0.0, 1.0, None]), st.booleans()), min_size=1, max_size=12))
def test_leaving_samples_out_only_widens_the_bounds(samples):
    records = [record(number, score, gate) for number, (score, gate, _) in enumerate(samples)]
    kept = [one for one, (_, _, keep) in zip(records, samples, strict=True) if keep]
    (low, high), (lower, higher) = (ScoreTable(MEMORY_LOOP, rows).score(len(records))[1] for rows in (records, kept))
    assert 0 <= lower <= low <= high <= higher + 1e-12 <= 1 + 2e-12


def test_intervals_agree_with_scipy_and_are_seeded(out):
    scores = np.random.default_rng(0).beta(2, 2, 120)
    plant_scores(out, "many", scores)
    plant_scores(out, "one", [0.5])
    plant_scores(out, "zero", 0 * scores)
    many, single, _ = wa.leaderboard(out).models
    expected = stats.bootstrap([scores], np.mean, method="percentile", rng=0).confidence_interval
    assert many.memory_interval == pytest.approx(tuple(expected), abs=0.004)
    assert single.memory_interval is single.metrics[SCENE].interval is many.versus_next.interval is None
    assert wa.leaderboard(out).models[0] == many != wa.leaderboard(out, seed=1).models[0]


def test_pairing_tells_a_small_steady_lead_from_noise(out):
    rng = np.random.default_rng(0)
    base, noise = rng.uniform(0.2, 0.8, 60), rng.normal(0, 0.05, 60)
    for name, scores in (("ahead", base + 0.01), ("base", base), ("noisy", base + noise - noise.mean() - 0.002)):
        plant_scores(out, name, scores)
    ahead, middle, last = wa.leaderboard(out).models
    assert ahead.memory_interval[0] < middle.memory_interval[1]
    assert (ahead.versus_next.different, middle.versus_next.different, last.versus_next) == (True, False, None)
    assert middle.versus_next.p_value == pytest.approx(stats.ttest_1samp(noise - noise.mean(), 0.002).pvalue, abs=0.04)


def test_three_wins_prove_nothing_and_equal_models_share_a_rank(out):
    for name, scores in (("a", [0.9, 0.8, 0.9]), ("b", [0.1, 0.2, 0.3]), ("c", [0.3, 0.2, 0.1])):
        plant_scores(out, name, scores)
    models = wa.leaderboard(out).models
    assert [row.rank for row in models] == [1, 2, 2]
    assert (models[0].versus_next.p_value, models[0].versus_next.different) == (0.25, False)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("settings: {voxel_size: 1}", "settings.voxel_size"),
        ("normalization: {memory_scene_f1: {lower: 0.1}}", "normalization.memory_scene_f1"),
    ],
)
def test_other_settings_are_never_ranked_together(out, tmp_path, text, key):
    plant_scores(out, "a", [0.5])
    (tmp_path / "c.yaml").write_text("settings: {pose_convention: w2c}\nnormalization: {memory_scene_f1: {lower: 0}}")
    plant(out, "b", [record(0, 0.5)], tmp_path / "c.yaml")
    wa.leaderboard(out)
    good = (out / "leaderboard.json").read_bytes()
    (tmp_path / "c.yaml").write_text(text)
    plant(out, "b", [record(0, 0.5)], tmp_path / "c.yaml")
    with pytest.raises(wa.UsageError, match=key):
        wa.leaderboard(out)
    assert (out / "leaderboard.json").read_bytes() == good


def test_experimental_rows_never_enter_an_official_score(out):
    plant(out, "mixed", [record(0, 0.4, **{ALIGNED: result(0.9, "experimental")}), record(1, 1.0, estimated=True)])
    plant(out, "bare", [record(number, 0.8, estimated=True, memory_scene_f1=None) for number in range(2)])
    board = wa.leaderboard(out)
    (mixed,) = board.models
    assert (mixed.memory_score, mixed.measured, mixed.metrics[FIDELITY].mean) == (0.4, 1, 0.4)
    assert (mixed.metrics[ALIGNED].task_mean, mixed.metrics[ALIGNED].experimental) == (0.9, True)
    assert [(row.model, round(row.memory_score, 9)) for row in board.provisional] == [("bare", 0.8), ("mixed", 0.7)]
    assert "## Provisional" in (out / "leaderboard.md").read_text()


def test_it_shows_what_moved(out):
    for name, score in (("a", 0.6), ("b", 0.5), ("still", 0.1)):
        plant_scores(out, name, [score])
    assert wa.leaderboard(out).changes is None and wa.leaderboard(out).changes == []
    plant_scores(out, "b", [0.7])
    plant_scores(out, "new", [0.05])
    printed = command("leaderboard", out).stdout.partition("Latest changes")[2]
    assert "rank 2 to 1, score 0.500 to 0.700" in printed and "new, at rank 4" in printed
    assert "still" not in printed
    assert {change.model for change in wa.leaderboard(out).changes} == {"a", "b", "new"}


def test_too_few_samples_to_tell_is_exported_as_no_verdict(out):
    plant_scores(out, "a", [0.9] * 3), plant_scores(out, "b", [0.5] * 8), plant_scores(out, "c", [0.1] * 8)
    wa.leaderboard(out)
    with (out / "leaderboard.csv").open(newline="") as file:
        assert [(row["model"], row["differs_from_next"]) for row in csv.DictReader(file)][:2] == [("b", ""), ("a", "")]


def test_names_stay_text(out):
    names = ["=1+2", "a|b *c* <img src=x> [bold]", '@x,"y"']
    for number, name in enumerate(names):
        plant_scores(out, name, [0.9 - number / 10])
    assert all(name in command("leaderboard", out).stdout for name in names[1:2])
    with (out / "leaderboard.csv").open(newline="") as file:
        assert [row["model"] for row in csv.DictReader(file)] == ["'=1+2", names[1], "'" + names[2]]
    assert r"| a\|b \*c\* &lt;img src=x&gt; \[bold\] |" in (out / "leaderboard.md").read_text()


def test_damaged_or_newer_scores_are_named(out):
    plant_scores(out, "a", [0.5, 0.6])
    path = out / "a" / "scores.jsonl"
    whole = path.read_text()
    for text, message in (
        (whole[:-20], "line 2 is damaged"),
        (whole.replace('"format":1', '"format":2'), "format 2"),
        (whole * 2, "twice"),
    ):
        path.write_text(text)
        with pytest.raises(wa.UsageError, match=message):
            wa.leaderboard(out)


def test_the_audit_spreads_the_widest_gaps_over_loops(out):
    plant_scores(out, "high", [0.9] * 12)
    plant_scores(out, "middle", [0.85] * 12)
    plant_scores(out, "low", [0.1, 0.5, 0.6, 0.7, 0.8, 0.8, 0.2, 0.8, 0.8, 0.8, 0.8, 0.8])
    plant(out, "estimated", [record(3, 0.0, estimated=True)])
    found = wa.audit(out, cases=3)
    assert [
        (case.sample_id[-3:], case.higher.model, case.lower.model, round(case.gap, 9)) for case in found.cases[SCENE]
    ] == [
        ("000", "high", "low", 0.8),
        ("001", "high", "low", 0.4),
        ("002", "high", "low", 0.3),
    ]
    assert found.cases[GATE] == [] and found.cases[SCENE][0].prompt_source == "memory_loop_prompt"
    first = (out / "audit.json").read_bytes()
    (out / "audit.json").unlink()
    command("audit", out, "--cases", 3)
    assert (out / "audit.json").read_bytes() == first
    assert load_manifest(out / "audit.json") == found.samples


def test_the_audit_goes_by_what_the_ranking_counts(out):
    (
        plant(out, "frozen", [record(0, 1.0, gate=0.0)]),
        plant_scores(out, "perfect", [0.95]),
        plant_scores(out, "fair", [0.6]),
    )
    (case,) = wa.audit(out).cases[FIDELITY]
    assert (case.higher.model, case.lower.model, case.lower.score, case.lower.raw) == ("perfect", "frozen", 0, 1)


def test_verify_notices_drift(place, results, out):
    good, bad = place("good", **SMALL), place("bad", "yaw_loop_180", "forgets", **SMALL)
    wa.score(results, out=out, metrics=[SCENE, RENDERING])
    assert wa.audit(out).cases[SCENE][0].higher.video_path == str(good)
    assert command("audit", out, "--verify").returncode == 0
    rewrite(sidecars(good) / "depth_metric.npy", lambda depth: depth * np.linspace(1, 2, len(depth))[:, None, None])
    bad.write_bytes(bad.read_bytes() + bytes(8))
    done = command("audit", out, "--verify")
    assert done.returncode == 1 and "3 of 4 scores drifted" in done.stdout and "another checksum" in done.stdout


def test_the_published_schemas_are_current_and_fit_the_files(place, results, out):
    place("a", **SMALL), place("b", "yaw_loop_180", "frozen", **SMALL), place("b", "dolly_loop", **SMALL)
    wa.score(results, out=out, metrics=QUICK)
    wa.leaderboard(out), wa.leaderboard(out), wa.audit(out)
    files = {
        "summary": out / "a" / "summary.json",
        "leaderboard": out / "leaderboard.json",
        "audit": out / "audit.json",
    }
    documents = {name: json.loads(path.read_text()) for name, path in files.items()}
    for name, document in (documents | {"record": lines(out / "a" / "scores.jsonl")[0]}).items():
        published = json.loads((schemas.FOLDER / f"{name}.schema.json").read_text())
        assert published == schemas.schema(name), "run scripts/schemas.py"
        jsonschema.validate(document, published)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | {"format": "one"}, published)


def without_added_keys(now, then):
    """A key that was added since must be null."""
    if not isinstance(now, dict):
        return now
    return {key: without_added_keys(one, then.get(key)) for key, one in now.items() if key in then or one is not None}


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_scores_stored_by_every_release_open_whole(folder, out):
    shutil.copytree(folder, out)
    for model in out.iterdir():
        opened = json.loads(msgspec.json.encode([*wa.read_scores(model), wa.read_summary(model)]))
        stored = [*lines(model / "scores.jsonl"), json.loads((model / "summary.json").read_text())]
        assert [without_added_keys(now, then) for now, then in zip(opened, stored, strict=True)] == stored
    for row in wa.leaderboard(out).models:
        assert row.memory_score == wa.read_summary(out / row.model).memory_score
    assert wa.report(out).index.exists()
