"""Commands and workers in the test's own process, for tests that are not about processes. A child costs a second."""

import io
import pickle
import subprocess
import sys
import threading
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from unittest import mock

import pytest
from remembered import remember_track_test

from worldatlas_eval.cli import main
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run.pool import Pool

# A rollout that is just large enough to be scored.
SMALL = {"width": 96, "height": 54, "frames": 21}
_one_at_a_time = threading.Lock()


@cache
def _resources():
    return Resources("cpu")


def _call(pool, function, argument):
    with _one_at_a_time:
        return pickle.loads(pickle.dumps(function(pickle.loads(pickle.dumps(argument)), _resources())))


@contextmanager
def no_workers():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Pool, "call", _call)
        remember_track_test(monkeypatch)
        yield


@pytest.fixture
def without_workers():
    with no_workers():
        yield


def command(*arguments):
    """As `support.cli`."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        mock.patch.object(sys, "argv", ["wa-eval", *map(str, arguments)]),
        mock.patch("signal.signal"),
        mock.patch("worldatlas_eval.cli.gc"),
        redirect_stdout(streams[0]),
        redirect_stderr(streams[1]),
        no_workers(),
        pytest.raises(SystemExit) as exited,
    ):
        main()
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in streams)
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(arguments, int(exited.value.code or 0), stdout, stderr)
