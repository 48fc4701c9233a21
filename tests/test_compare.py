"""`compare` and `export`, on planted scores."""

import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import simulation
from in_process import command, without_workers  # noqa: F401
from msgspec.structs import replace
from planted import plant, plant_scores, record
from scipy import stats
from support import FIDELITY, QUICK, RECALL, RENDERING, SCENE

import worldatlas_eval as wa
from worldatlas_eval.results import uncertainty

pytestmark = pytest.mark.usefixtures("without_workers")

NAMES = ["ours_v2 & 100%", "#1 {a}^b~\\c $x$", "=Zoë -- [模型]"]


@pytest.fixture
def scores(out):
    rng = np.random.default_rng(0)
    base = rng.uniform(0.3, 0.7, 12)
    found = dict(zip(NAMES, (base + rng.normal(0.1, 0.03, 12), base, base + rng.normal(0.1, 0.05, 12)), strict=True))
    for name, values in found.items():
        plant_scores(out, name, values)
    return found


def test_differences_intervals_and_p_values_are_scipys(scores, out):
    (metric,) = wa.compare(NAMES[0], NAMES[1:], out=out, metrics="score").metrics
    for one, name in zip(metric.differences, NAMES[1:], strict=True):
        differences = scores[NAMES[0]] - scores[name]
        assert one.interval == pytest.approx(tuple(stats.ttest_1samp(differences, 0).confidence_interval()))
        assert one.p_value == pytest.approx(
            stats.permutation_test([differences], np.mean, permutation_type="samples").pvalue
        )
        assert one.largest_gains[0].sample_id.endswith(f"{differences.argmax():03d}")
    clear, close = metric.differences
    assert (clear.verdict, clear.corrected_p_value, clear.largest_losses) == ("better", 2 * clear.p_value, [])
    assert close.verdict == "not clear" and close.largest_losses[0].difference == pytest.approx(differences.min())


def test_holm_by_hand():
    assert uncertainty.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("count", [25, 200])
def test_many_samples_get_the_p_value_of_a_permutation_test(count):
    differences = np.random.default_rng(1).normal(1.5 / count**0.5, 1, count)
    expected = stats.permutation_test([differences], np.mean, permutation_type="samples", rng=0).pvalue
    assert uncertainty.sign_flip_p_value(differences, 0) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(("scenes", "seeds"), [(12, 1), (12, 4), (60, 1)])
def test_intervals_cover_and_equal_models_seldom_differ(scenes, seeds):
    covered, differed = simulation.rates(scenes, seeds, failures=0.1, trials=300)
    assert 0.92 <= covered <= 0.98 and differed <= 0.07


def test_it_says_how_many_samples_are_needed(out):
    for count, verdict in ((7, "too few"), (8, "better")):
        plant_scores(out, "a", [0.9] * count), plant_scores(out, "b", [0.1] * count)
        found = wa.compare("a", "b", out=out)
        assert (found.tests, found.clusters_needed, found.metrics[0].differences[0].verdict) == (5, 8, verdict)
    plant_scores(out, "a", [0.9] * 2), plant_scores(out, "b", [0.1] * 2)
    assert "at least 6 are needed" in command("compare", "a", "b", "--out", out, "--metrics", "score").stdout


def test_names_stay_text_in_every_format(scores, out):
    def printed(form):
        return command("compare", "--out", out, "--format", form, "--", *NAMES).stdout

    assert json.loads(printed("json"))["baselines"] == NAMES[1:] and NAMES[1] in printed("table")
    assert set(pd.read_csv(io.StringIO(printed("csv"))).baseline) == {NAMES[1], f"'{NAMES[2]}"}
    assert r"\$x\$" in printed("markdown")
    best = max(values.mean() for values in scores.values())
    assert (
        r"ours\_v2 \& 100\%" in (latex := printed("latex")) and rf"\textbf{{{best:.3f}}}" in latex and latex.isascii()
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_the_latex_compiles(scores, out):
    table = command("compare", "--out", out, "--format", "latex", "--", *NAMES).stdout
    (out / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=out, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("names", "words"), [(["a", "c"], "Unknown model"), (["a", "a"], "each once"), (["a", "b-30s"], "duration")]
)
def test_mistakes_are_named(out, names, words):
    plant_scores(out, "a", [0.5]), plant_scores(out, "b-30s", [0.5])
    with pytest.raises(wa.UsageError, match=words):
        wa.compare(names[0], names[1:], out=out)


def test_the_exported_tables_load_and_agree_with_the_records(place, results, out):
    place('=a,"b"', "yaw_loop_180", "forgets"), place("frozen", "yaw_loop_180", "frozen")
    run = wa.score(results, out=out, metrics=[*QUICK, RECALL])
    (out / "samples.csv").write_text("mine")
    assert command("export", out).returncode == 0
    samples, pairs = (pd.read_csv(out / name) for name in ("samples.csv", "pairs.csv"))
    assert list(samples.model) == ['\'=a,"b"', "frozen"] and list(samples.gate_passed) == [True, False]
    assert list(samples[SCENE]) == pytest.approx([one.metrics[SCENE].raw for one in run.records()])
    means = pairs[pairs.model != "frozen"].groupby("metric").score.mean()
    assert means[RENDERING] == pytest.approx(run.records()[0].metrics[RENDERING].raw) and means[RECALL] < 0.2
    assert [path.read_text() for path in out.glob("superseded/*/samples.csv")] == ["mine"]
    assert {path.name for path in wa.export(out, figures=True).files} >= {"forgetting.pdf", "forgetting.png"}


def test_each_samples_memory_score_and_the_figures(out):
    for step in (100, 200):
        rows = [record(number, step / 400, gate=float(number > 0), **{FIDELITY: 1.0}) for number in range(6)]
        plant(out, f"$run_@{step}", [replace(one, step=step, seed=0) for one in rows])
    files = {path.name: path.read_bytes() for path in wa.export(out, figures=True).files}
    samples = pd.read_csv(out / "samples.csv")
    assert list(samples[samples.step == 200].memory_score) == [0] + [0.625] * 5
    assert all(
        files[f"{name}.pdf"].startswith(b"%PDF") and b"Type3" not in files[f"{name}.pdf"]
        for name in ("ranking", "steps")
    )
    assert files == {path.name: path.read_bytes() for path in wa.export(out, figures=True).files}
    assert not (out / "superseded").exists() and not (out / "figures" / "superseded").exists()


def test_an_incomplete_model_is_said_to_be_in_every_format(out):
    (
        plant_scores(out, "a", [0.1] * 2 + [0.9] * 8),
        plant_scores(out, "b", [0.5] * 10),
        plant_scores(out, "few", [0.2] * 2),
    )
    printed = {
        form: command("compare", "a", "b", "few", "--out", out, "--format", form).stdout
        for form in ("table", "latex", "csv")
    }
    assert "few on 2" in printed["table"] and "few on 2" in printed["latex"] and "n=10" in printed["latex"]
    rows = pd.read_csv(io.StringIO(printed["csv"]))
    assert list(rows.model_mean - rows.baseline_mean) == pytest.approx(list(rows.difference))


def test_models_that_were_run_with_other_seeds_are_paired_by_scene(out):
    for name, seeds, lead in (("a", (0, 1), 0.1), ("b", (42,), 0)):
        rows = [replace(record(n, n / 10 + lead), sample_id=f"s{n}_Seed{seed}") for n in range(7) for seed in seeds]
        plant(out, name, rows)
    (found,) = wa.compare("a", "b", out=out, metrics="score").metrics[0].differences
    assert (found.clusters, found.difference, found.verdict) == (7, pytest.approx(0.1), "better")
