"""Crashes, hangs, signals, full disks and company, with real processes."""

import os
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from support import CLOSURE, COMMAND, CONSISTENCY, GATE, QUICK, SCENE, cli, lines, wait_for

import worldatlas_eval as wa
from worldatlas_eval.core.hardware import usable_cores
from worldatlas_eval.run.pool import Pool, PoolOptions

SMALL = {"width": 96, "height": 54, "frames": 21}
PLUG_IN = """
import os, signal, time
from pathlib import Path
from worldatlas_eval import Score
from worldatlas_eval import metric

@metric("frame_share", backend="count", needs=("video",))
def frame_share(rollout, settings):
    order = Path(rollout.files.video).with_suffix(".order")
    word = order.read_text() if order.exists() else ""
    if word == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if word == "hang":
        order.with_suffix(".pid").write_text(str(os.getpid()))
        while order.exists():
            time.sleep(0.05)
    return Score(rollout.video.frame_count / 100)
"""
METRICS = ",".join([*QUICK, "frame_share"])


@pytest.fixture
def plug_in(tmp_path):
    """The environment in which another package's metric is installed. It misbehaves on request."""
    info = tmp_path / "site" / "moody-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[worldatlas_eval.metrics]\nmoody = moody\n")
    (info.parent / "moody.py").write_text(PLUG_IN)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))}


@pytest.fixture
def videos(place):
    return [place(seed=seed, **SMALL) for seed in range(4)]


@pytest.fixture
def start(plug_in):
    with ExitStack() as stack:

        def begin(*command):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
            # A shell starts background jobs with Ctrl-C ignored.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
            process = stack.enter_context(psutil.Popen(list(map(str, command)), env=os.environ | plug_in, **options))
            stack.callback(kill_group, process.pid)
            return process

        yield begin


def kill_group(pid):
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def hung_worker(video):
    path = video.with_suffix(".pid")
    return psutil.Process(int(wait_for(lambda: path.exists() and path.read_text())))


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_crash_or_a_hang_costs_one_file_and_is_tried_again(videos, results, out, plug_in):
    videos[1].with_suffix(".order").write_text("crash")
    videos[2].with_suffix(".order").write_text("hang")
    arguments = ("score", results, "--out", out, "--metrics", METRICS, "--stall-seconds", 4)
    assert cli(*arguments, env=plug_in).returncode == 1
    found = [record["metrics"]["frame_share"] for record in lines(out / "model" / "scores.jsonl")]
    assert [result["raw"] for result in found] == [0.21, None, None, 0.21]
    assert found[0]["status"] == "experimental"
    assert "Segmentation fault" in found[1]["reason"]["message"] and "no progress" in found[2]["reason"]["message"]
    for video in videos[1:3]:
        video.with_suffix(".order").unlink()
    again = cli(*arguments, env=plug_in)
    assert again.returncode == 0 and "Scored 2 rollouts, and reused 2" in again.stdout


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_loses_only_the_rollout_in_flight(videos, results, out, plug_in, start, how):
    arguments = ("score", results, "--out", out, "--metrics", METRICS, "--workers", 1)
    cli(*arguments, "--limit", 1, env=plug_in)
    before = (out / "model" / "scores.jsonl").read_bytes()
    videos[3].with_suffix(".order").write_text("hang")
    run = start(*COMMAND, *arguments)
    worker = hung_worker(videos[3])
    wait_for(lambda: len(list((out / ".cache" / "rollouts" / "model").iterdir())) == 3)

    (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)  # a terminal's Ctrl-C goes to the whole group

    assert "Traceback" not in run.communicate(timeout=60)[0]
    assert run.returncode in (-how, 128 + how)
    wait_for(lambda: is_gone(worker))
    assert (out / "model" / "scores.jsonl").read_bytes() == before
    videos[3].with_suffix(".order").unlink()
    assert "Scored 1 rollout, and reused 3" in cli(*arguments, env=plug_in).stdout


def test_a_full_disk_leaves_the_earlier_files_whole(videos, results, out):
    arguments = ("score", results, "--out", out, "--metrics", ",".join(QUICK))
    cli(*arguments, "--limit", 1)
    before = {path: path.read_bytes() for path in (out / "model").iterdir()}
    entry_bytes = next((out / ".cache" / "rollouts" / "model").iterdir()).stat().st_size
    for room in (100, 2 * entry_bytes):  # too little for the cache, then too little for scores.jsonl
        done = cli(*arguments, preexec_fn=lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
        assert done.returncode == 2 and "Cannot write" in done.stderr
        assert {path: path.read_bytes() for path in (out / "model").iterdir()} == before
        assert not list((out / ".cache" / "drafts").iterdir())
    assert "Scored 0 rollouts, and reused 4" in cli(*arguments).stdout


def workers_of(run):
    return [child for child in run.children() if "loky.backend.popen_loky_posix" in child.cmdline()]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_is_killed_or_stopped_as_it_starts_costs_one_file(videos, results, out, start, how):
    run = start(*COMMAND, "score", results, "--out", out, "--metrics", GATE, "--workers", 1, "--stall-seconds", 5)
    wait_for(lambda: workers_of(run))[0].send_signal(how)
    run.communicate(timeout=60)
    found = [record["metrics"][GATE] for record in lines(out / "model" / "scores.jsonl")]
    assert run.returncode == 1
    assert [one["reason"]["code"] for one in found if one["raw"] != 1] == ["worker_failed"]


def test_the_api_needs_no_main_guard_and_imports_no_torch_into_its_caller(videos, results, out, tmp_path, dino_weights):
    call = f"wa.score({str(results)!r}, out={str(out)!r}, metrics=[{CONSISTENCY!r}], limit=1)"
    (tmp_path / "script.py").write_text(f"import sys, worldatlas_eval as wa\nprint({call}.ok, 'torch' in sys.modules)")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("True False\n", "")


def test_nothing_is_imported_from_the_current_folder(videos, results):
    for module in ("loky", "multiprocessing", "numpy", "runpy", "signal", "sitecustomize"):
        (results / f"{module}.py").write_text("open('imported', 'w')")
    command = [Path(sys.executable).with_name("wa-eval"), "score", "--metrics", GATE]
    assert subprocess.run(command, cwd=results, capture_output=True, timeout=120).returncode == 0
    assert not (results / "imported").exists()


def test_there_is_a_worker_for_every_gpu(monkeypatch):
    monkeypatch.setattr(Pool, "_call_at", lambda *_: (3, []))
    sizes = [Pool(PoolOptions("cuda"), jobs=99, networks=True, cores=cores).size for cores in (2, 16)]
    assert sizes == [3, 6]


def test_verbose_logs_the_steps_of_the_workers_too(videos, results, out):
    arguments = ("score", results, "--out", out, "--metrics", CLOSURE, "--limit", 1, "--no-cache")
    assert "one pass over" in cli(*arguments, "--verbose").stderr
    assert "one pass over" not in cli(*arguments).stderr


def test_two_runs_on_one_out_both_count(videos, results, out, start, tmp_path):
    runs = [start(*COMMAND, "score", results, "--out", out, "--metrics", name) for name in (SCENE, CLOSURE, SCENE)]
    assert [run.wait(120) for run in runs] == [0, 0, 0]
    alone = wa.score(results, out=tmp_path / "alone", metrics=[SCENE, CLOSURE])
    assert [record.metrics for record in wa.read_scores(out / "model")] == [
        record.metrics for record in alone.records()
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_share_the_work_and_a_plain_run_gathers_it(videos, results, out, first):
    def shard(index):
        return cli("score", results, "--out", out, "--metrics", GATE, "--shard", f"{index}/3")

    with ThreadPoolExecutor() as pool:
        printed = [done.stdout for done in pool.map(shard, range(first, first + 3))]
    assert sorted(int(text.split("Scored ")[1][0]) for text in printed) == [1, 1, 2]
    run = wa.score(results, out=out, metrics=[GATE])
    assert (run.computed, [record.metrics[GATE].raw for record in run.records()]) == (0, [1] * 4)


def test_a_cluster_that_loses_a_worker_gives_the_scores_of_a_local_run(videos, results, out, start, plug_in, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", (sys.executable, "-m", "dask")
    local_only = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    start(*dask, "scheduler", "--port", port, *local_only)
    for _ in range(2):
        start(*dask, "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path, *local_only)
    videos[2].with_suffix(".order").write_text("hang")
    run = start(*COMMAND, "score", results, "--out", out, "--metrics", METRICS, "--scheduler", address)

    hung_worker(videos[2]).parent().kill()
    videos[2].with_suffix(".order").unlink()

    printed = run.communicate(timeout=120)[0]
    assert run.returncode == 0, printed
    cli("score", results, "--out", tmp_path / "local", "--metrics", METRICS, env=plug_in)
    assert lines(out / "model" / "scores.jsonl") == lines(tmp_path / "local" / "model" / "scores.jsonl")


@pytest.mark.parametrize(("allowed", "allocated", "expected"), [(6, "", 6), (6, "4", 4), (3, "8", 3), (3, "0", 1)])
def test_cores_are_counted_within_quotas(monkeypatch, allowed, allocated, expected):
    monkeypatch.setattr("loky.cpu_count", lambda: allowed)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", allocated)
    assert usable_cores() == expected
