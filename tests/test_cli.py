"""The commands, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from in_process import SMALL, command, no_workers
from support import CONSISTENCY, FIDELITY, GATE, HALF_LIFE, QUICK, SCENE, cli, lines, raw, sidecars

import worldatlas_eval as wa

NIGHTLY = Path(__file__).parents[1] / "scripts" / "nightly.sh"


def imported_by(*arguments):
    """The modules that the command and all its child processes import."""
    done = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_light_commands_import_nothing_heavy(place, results, out):
    place(**SMALL)
    assert not imported_by("--help") & {"numpy", "msgspec", "torch"}
    assert not imported_by("metrics") & {"scipy", "torch"}
    gate_only = imported_by("score", results, "--out", out, "--metrics", GATE)
    assert "av" in gate_only and "torch" not in gate_only
    assert not imported_by("score", results, "--out", out, "--metrics", GATE) & {
        "scipy",
        "torch",
        "loky.backend.popen_loky_posix",
    }
    assert "torch" not in imported_by("check", results) | imported_by("leaderboard", out)


def test_metrics_lists_the_registry():
    listed = command("metrics").stdout
    assert len(wa.all_metrics()) == 26 and all(name in listed for name in wa.all_metrics())


def test_the_demo_ranks_its_planted_behaviours_and_names_its_report(tmp_path, dino_weights, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = command("demo", "--loops", "square_loop", "--behaviours", "forgets,perfect")
    assert done.returncode == 0
    scores = tmp_path / "wa-eval-demo" / "scores"
    assert done.stdout.splitlines()[-1].endswith(str(scores / "report" / "index.html"))
    assert [row["model"] for row in json.loads((scores / "leaderboard.json").read_text())["models"]] == [
        "perfect",
        "forgets",
    ]
    summary = wa.read_summary(scores / "perfect")
    assert summary.device and summary.precision in ("bf16", "fp32") and len(summary.weights["dino"]) == 64


def test_scores_do_not_depend_on_workers_or_company(place, results, tmp_path, dino_weights):
    place("model", "dolly_loop", frames=21), place("model", "yaw_loop_180", frames=21)
    (tmp_path / "few.yaml").write_text("settings: {max_scored_pairs: 2}")
    options = {"config": tmp_path / "few.yaml"}
    together = wa.score(results, out=tmp_path / "a", workers=2, **options).records()
    with no_workers():
        alone = wa.score(
            results, out=tmp_path / "b", workers=1, limit=1, metrics=[*QUICK, FIDELITY], **options
        ).records()
    assert alone[0].metrics == {name: together[0].metrics[name] for name in alone[0].metrics}
    assert {name: together[0].metrics[name].raw for name in QUICK} == raw(
        Path(together[0].prediction_path), max_scored_pairs=2
    )


def test_without_weights_only_their_metrics_go_and_one_message_says_how_to_get_them(place, results, out, tmp_path):
    place("a")
    place("b", **SMALL)
    done = cli("score", results, "--out", out, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")})
    assert done.returncode == 1
    assert done.stderr.count("--dino-weights") == 1
    (record,) = lines(out / "a" / "scores.jsonl")
    lost = {name: result["reason"]["code"] for name, result in record["metrics"].items() if result["raw"] is None}
    assert lost == dict.fromkeys((FIDELITY, HALF_LIFE, CONSISTENCY), "backend_unavailable") | {
        "keystroke_natet": "no_motion"
    }


def test_a_manifest_gives_one_sorted_line_for_each_sample(place, results, out, tmp_path):
    good, bare, broken, twice, stray = (place("model", seed=seed, width=64, height=36) for seed in range(5))
    shutil.rmtree(sidecars(bare))
    broken.write_bytes(b"no video")
    shutil.copy(twice, twice.with_suffix(".MKV"))
    videos = {"e-good": good, "d-bare": bare, "c-broken": broken, "b-twice": twice, "a-absent": Path("absent")}
    manifest = tmp_path / "manifest.jsonl"
    manifest.write_text(
        "\n".join(json.dumps({"sample_id": key, "prediction_stem": v.stem}) for key, v in videos.items())
    )
    before = sorted(results.rglob("*"))

    done = command(
        "score", results, "--suite", "memory_loop", "--manifest", manifest, "--out", out, "--metrics", f"{GATE},{SCENE}"
    )

    assert done.returncode == 1 and "Scoring: 3/3" in done.stderr
    assert stray.name in done.stderr and broken.name in done.stderr
    records = lines(out / "model" / "scores.jsonl")
    assert [record["sample_id"] for record in records] == sorted(videos)
    codes = [(record["metrics"][GATE]["reason"] or {}).get("code") for record in records]
    assert codes == ["missing_video", "ambiguous_input", "invalid_input", "missing_poses", None]
    summary, score = wa.read_summary(out / "model").metrics[SCENE], records[-1]["metrics"][SCENE]["normalized"]
    assert (summary.task_mean, summary.measured, summary.total, summary.suite_score) == (score, 1, 5, None)
    assert summary.bounds == pytest.approx((score / 5, (score + 4) / 5))
    assert sorted(results.rglob("*")) == before

    checked = command("check", results, "--manifest", manifest, "--json")
    (model,) = json.loads(checked.stdout)["models"]
    assert checked.returncode == 1 and model["unmatched_videos"] == [stray.name]
    assert [len(sample["ready"]) for sample in model["samples"]] == [0, 0, 0, 7, 16]
    assert [(sample["problems"] or [{}])[0].get("code") for sample in model["samples"]] == codes
    table = command("check", results, "--manifest", manifest).stdout
    assert all(words in table for words in ("--estimate-poses", "vipe infer", "Keep one of them", stray.name))


def test_absent_input_alone_is_no_failure(place, results, monkeypatch):
    shutil.rmtree(sidecars(place()))
    monkeypatch.chdir(results / "model")
    assert command("score", "--metrics", GATE).returncode == 0
    some, none = command("check"), command("check", "--metrics", GATE)
    assert (some.returncode, some.stdout.splitlines()[-1]) == (0, "Nothing is broken.")
    assert (none.returncode, none.stdout.splitlines()[-1]) == (0, "No sample can be scored.")
    assert (results / "model" / "wa-eval-out" / "model" / "scores.jsonl").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metrics", "memory_scene_f2"], "Did you mean 'memory_scene_f1'"),
        (["--config", "absent.yaml"], "no config file"),
        (["--manifest", "longseq_memory_60s_examples"], "No video matches"),
        (["--suite", "physics"], "Unknown suite"),
        (["--model", "../up"], "cannot be a model's name"),
        (["--model", "report"], "cannot be a model's name"),
        (["--device", "gpu"], "--device"),
        (["--shard", "3/2"], "--shard"),
        (["--limit", "0"], "--limit"),
        (["--dialect", "mine"], "Choose from: hy-worldplay"),
        (["--laps", "0"], "laps"),
        (["--command-convention", "up"], "w2c_opengl"),
        (["--vipe-results", "nowhere"], "no pose/ folder"),
    ],
)
def test_a_mistake_stops_before_any_work(place, results, out, options, message):
    place()
    done = command("score", results, "--out", out, *options)
    assert done.returncode == 2 and message in done.stderr
    assert not out.exists()


def test_a_gpu_that_is_not_there_is_a_mistake(place, results, out):
    place()
    done = cli("score", results, "--out", out, "--device", "cuda:99")
    assert done.returncode == 2 and "CUDA devices" in done.stderr
    assert not (out / "model").exists()


def test_an_empty_folder_shows_the_layout(tmp_path):
    done = cli("score", cwd=tmp_path)
    assert done.returncode == 2 and "annotations_vipe/<sample_id>_vipe_ann/" in done.stderr
    assert [command(name, tmp_path).returncode for name in ("leaderboard", "audit", "report")] == [2, 2, 2]
    assert not list(tmp_path.iterdir())


def test_the_nightly_script(place, results, out, tmp_path):
    place("a", **SMALL), place("b", "yaw_loop_180", "forgets", **SMALL)

    def score():
        """The script's first step alone, which decides its exit status."""
        done = command("score", results, "--out", out, "--metrics", f"{GATE},{SCENE}")
        return done.returncode, done.stderr

    def nightly(*more):
        environment = os.environ | {"WA_EVAL": str(Path(sys.executable).with_name("wa-eval"))}
        script = [NIGHTLY, results, out, "--metrics", f"{GATE},{SCENE}", *more]
        done = subprocess.run(script, capture_output=True, text=True, env=environment)
        return done.returncode, done.stdout + done.stderr

    score()
    assert nightly() == (0, "")
    assert all((out / name).exists() for name in ("leaderboard.md", "audit.json", "report/index.html", "nightly.log"))
    wa.leaderboard(out, rank_by=GATE)
    good = (out / "leaderboard.json").read_bytes()
    code, printed = nightly("--config", "absent.yaml")
    assert code == 2 and "absent.yaml" in printed and (out / "leaderboard.json").read_bytes() == good
    away = tmp_path / "away"
    (results / "b" / "annotations_vipe").rename(away)
    shutil.copy(next((results / "a").glob("*.mp4")), results)
    for _ in range(2):
        code, printed = score()
        assert code == 1 and "in no model's folder" in printed and "earlier scores are kept" in printed
        wa.leaderboard(out, as_before=True)
        assert json.loads((out / "leaderboard.json").read_bytes())["models"] == json.loads(good)["models"]
    away.rename(results / "b" / "annotations_vipe")
    next(results.glob("*.mp4")).unlink()
    assert score()[0] == 0
    next((results / "b").glob("*.mp4")).write_bytes(b"broken")
    code, printed = nightly()
    assert code == 1 and "cannot be read" in printed
    assert json.loads((out / "leaderboard.json").read_bytes())["models"] != json.loads(good)["models"]
    assert json.loads((out / "leaderboard.json").read_bytes())["ranked_by"] == GATE
