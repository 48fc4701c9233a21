"""The scorer in real training: actions, batches, copies, ranks, threads and forks."""

import json
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from support import CONSISTENCY, FOLLOWING, RECALL, STRICT, decode, one

import worldatlas_eval as wa
from worldatlas_eval.scorer import scorer as scorer_module
from worldatlas_eval.synthetic.behaviours import Rollout, true_poses

PSNR = "reference_psnr"
TRUTH = np.random.default_rng(0).integers(20, 200, (4, 32, 48, 3), np.uint8)
THERE_AND_BACK = ["turn right"] * 6 + ["turn left"] * 6


def off_by(error):
    return TRUTH + np.uint8(error)


def psnr(*errors):
    """The mean over videos, each of which is off by the same in every pixel."""
    return pytest.approx(np.mean([20 * np.log10(255 / error) for error in errors]), abs=1e-3)


def scored(*errors, names=None):
    scorer = wa.Scorer(PSNR)
    scorer.score_batch(list(map(off_by, errors)), 4, reference=[TRUTH] * len(errors), sample_id=names)
    return scorer


def test_actions_score_as_their_file_would(rendered, tmp_path):
    frames, scorer = decode(rendered()), wa.Scorer([FOLLOWING, STRICT])
    (video := tmp_path / "room.mp4").write_bytes(rendered().read_bytes())
    (tmp_path / "room_actions.json").write_text(json.dumps(THERE_AND_BACK))
    found = scorer.score(frames, 1, actions=tuple(THERE_AND_BACK)).as_dict()
    assert found[FOLLOWING] == pytest.approx(one(video, FOLLOWING).raw, abs=0.02) and found[FOLLOWING] > 0.9
    # They come before a loop's name, as an operator's files do.
    walking = {"keyboard_condition": torch.eye(4)[[0] * 30 + [1] * 31], "mouse_condition": np.zeros((61, 2))}
    record = scorer.score(frames, 1, actions=walking, loop="yaw_loop_180")
    assert record.metrics[FOLLOWING].details["command_source"] == "action_file" and record.as_dict()[FOLLOWING] < 0.2


def test_actions_that_cannot_be_read_are_named():
    scorer = wa.Scorer(FOLLOWING)
    assert "'jump'" in scorer.score(TRUTH, 4, actions=["jump"]).metrics[FOLLOWING].reason.message
    with pytest.raises(wa.UsageError, match="`actions` must be"):
        scorer.score(TRUTH, 4, actions=object())


def test_commanded_poses_come_before_the_reference(rendered):
    frames, path = decode(rendered())[:16], true_poses(Rollout(frames=61))[:16]
    found = wa.Scorer(FOLLOWING).score(frames, 1, commanded_poses=path, reference=frames)
    assert found.metrics[FOLLOWING].details["command_source"] == "commanded_poses"


def test_a_batch_gives_each_videos_own_record():
    videos = torch.from_numpy(np.stack([off_by(error) for error in (1, 2, 4)])).permute(0, 1, 4, 2, 3) / 255
    scorer, shared = wa.Scorer(PSNR), {"fps": torch.tensor(4), "step": 7}
    records = scorer.score_batch(videos, reference=[TRUTH, None, TRUTH], seed=torch.arange(3), **shared)
    assert [record.as_dict() for record in records] == [{PSNR: psnr(1)}, {}, {PSNR: psnr(4)}]
    assert [(record.seed, record.step) for record in records] == [(0, 7), (1, 7), (2, 7)]
    assert len({record.sample_id for record in records}) == scorer.summary().total == 3


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"reference": [TRUTH]}, "`reference` must have one entry for each of the batch's 2"),
        ({"sample_id": "ab"}, "`sample_id` must have one entry"),
        ({"actions": {"actions": [["w"]]}}, "must have one entry"),
        ({"reference": [TRUTH, TRUTH / 1]}, "reference / 255"),
        ({"pose": None}, "poses"),
    ],
)
def test_a_batch_that_is_refused_scores_nothing(given, words):
    scorer = wa.Scorer(PSNR)
    with pytest.raises(wa.UsageError, match=words):
        scorer.score_batch([TRUTH, TRUTH], 4, **given)
    with pytest.raises(wa.UsageError, match="Nothing has been scored"):
        scorer.summary()


def test_merging_counts_every_sample_once():
    ranks = [scored(1, 2, 4), scored(32), wa.Scorer(PSNR)]
    for _ in range(2):
        ranks[0].merge(*pickle.loads(pickle.dumps(ranks)))
        assert (ranks[0].summary().total, ranks[0].summary().as_dict()[PSNR]) == (4, psnr(1, 2, 4, 32))
    padded = scored(1, 2, names=["a", "sample-0000"])
    padded.merge(scored(4, 8, 16, names=["c", "a", None]))
    assert (padded.summary().total, padded.summary().as_dict()[PSNR]) == (4, psnr(8, 2, 4, 16))


@pytest.mark.parametrize("other", [{"context_frames": 1}, {"metrics": "ssim"}, {"model": "theirs"}])
def test_unlike_scorers_are_not_merged(other):
    with pytest.raises(wa.UsageError, match=next(iter(other))):
        scored(1).merge(wa.Scorer(**{"metrics": PSNR} | other))


def test_a_pickled_scorer_leaves_its_network_behind_and_scores_the_same(dino_weights):
    scorer = wa.Scorer(CONSISTENCY, device="cpu")
    expected = scorer.score(TRUTH, 4).as_dict()
    pickled = pickle.dumps(scorer)
    assert len(pickled) < 50_000
    copy = pickle.loads(pickled)
    assert copy.score(TRUTH, 4).as_dict() == expected and expected and copy.summary().total == 2


def test_four_threads_keep_four_samples():
    scorer, together = wa.Scorer(PSNR), threading.Barrier(4)

    def score(error):
        together.wait()
        return scorer.score(off_by(error), 4, reference=TRUTH)

    with ThreadPoolExecutor(4) as threads:
        records = list(threads.map(score, (1, 2, 4, 8)))
    assert [record.as_dict()[PSNR] for record in records] == [psnr(error) for error in (1, 2, 4, 8)]
    assert len({record.sample_id for record in records}) == 4
    assert (scorer.summary().total, scorer.summary().as_dict()[PSNR]) == (4, psnr(1, 2, 4, 8))


def forked(work):
    """What `work` returns in a forked child."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)
    (child := context.Process(target=lambda: sender.send(work()))).start()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def test_a_process_forked_during_a_call_can_score(monkeypatch):
    scorer, inside, forking, evaluate = wa.Scorer(PSNR), threading.Event(), threading.Event(), scorer_module.evaluate

    def evaluate_once_forking(*arguments):
        inside.set(), forking.wait(60)
        return evaluate(*arguments)

    def in_child():
        scorer.score(off_by(4), 4, reference=TRUTH)
        return scorer.summary().as_dict()[PSNR], cv2.getNumThreads()

    monkeypatch.setattr(scorer_module, "evaluate", evaluate_once_forking)
    os.register_at_fork(before=forking.set)  # the latest to be registered runs first
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    cv2.GaussianBlur(np.zeros((2000, 2000), np.uint8), (9, 9), 2)  # starts OpenCV's own threads
    with ThreadPoolExecutor(1) as thread:
        thread.submit(scorer.score, off_by(1), 4, reference=TRUTH)
        inside.wait(60)
        found = forked(in_child)
    cv2.setNumThreads(before)
    assert found == (psnr(1, 4), 3)


def test_a_metric_may_fork(monkeypatch):
    answers, outcome = [], sys.modules["worldatlas_eval.run.evaluate"]._MetricRun.outcome
    monkeypatch.setattr(
        "worldatlas_eval.run.evaluate._MetricRun.outcome",
        lambda *given: answers.append(forked(os.getppid)) or outcome(*given),
    )
    assert scored(2).summary().as_dict()[PSNR] == psnr(2) and answers == [os.getpid()]


TRAINING = """
import json, pathlib, numpy, psutil

def generate(images, actions):
    return [numpy.load(image) / 255 for image in images]

def log(scores, step):
    pathlib.Path("logged.json").write_text(json.dumps([scores, scorer.summary().total, step]))

dist.init_process_group("gloo")
names = [["a", "b"], ["c"]][dist.get_rank()]
validate(generate, [(names, [f"{name}.npy" for name in names], [ACTIONS] * len(names))], log, step=5, fps=1)
for process in (psutil.Process(), psutil.Process().parent()):
    assert {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"} == {"127.0.0.1"}
dist.barrier()
dist.destroy_process_group()
"""
# torchrun's own store would listen on every interface. It joins one that is in its process already.
TORCHRUN = """
import socket, torch.distributed.run

listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
options = {"is_master": True, "multi_tenant": True, "use_libuv": False, "wait_for_workers": False}
store = torch.distributed.TCPStore("127.0.0.1", port, master_listen_fd=listener.detach(), **options)
torch.distributed.run.main(["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "train.py"])
"""


def test_the_documented_loop_runs_on_two_ranks(rendered, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "training.md").read_text()
    loop = re.search(r"```python\n(import torch\.distributed.*?)```", page, re.DOTALL)[1]
    (tmp_path / "train.py").write_text(f"{loop}\nACTIONS = {THERE_AND_BACK}\n{TRAINING}")
    for name, behaviour in (("a", "perfect"), ("b", "perfect"), ("c", "forgets")):
        np.save(tmp_path / f"{name}.npy", decode(rendered(behaviour=behaviour)))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [sys.executable, "-c", TORCHRUN],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    scores, total, step = json.loads((tmp_path / "logged.json").read_text())
    # Two of three remember. The mean of the ranks' means would be a half.
    assert (total, step) == (3, 5) and scores[RECALL] == pytest.approx(2 / 3, abs=0.07) and scores[FOLLOWING] > 0.8
