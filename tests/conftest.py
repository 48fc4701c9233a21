import os

# As in a worker. Two test processes that each spread their arithmetic over every core only hinder each other.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import compileall
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from remembered import remember_opencv, remember_track_test
from support import TINY

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.networks.dino import DINO
from worldatlas_eval.networks.weights import fetch_weights
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.synthetic import Rollout, render_rollout

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Under PYTHONDONTWRITEBYTECODE, each of the tests' many child processes would compile the package anew."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        compileall.compile_dir(Path(__file__).parents[1] / "worldatlas_eval", quiet=2)


@pytest.fixture(scope="session", autouse=True)
def _opencv_remembers():
    with pytest.MonkeyPatch.context() as monkeypatch:
        remember_opencv(monkeypatch)
        yield


@pytest.fixture
def track_test_remembers(monkeypatch):
    remember_track_test(monkeypatch)


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """Renders a small rollout once for all test processes, and gives its video. Tests that change files use `place`."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "rendered"
    shared.mkdir(exist_ok=True)

    def render(loop="yaw_loop_180", behaviour="perfect", seed=0, **changes):
        rollout = Rollout(loop, behaviour, seed, **TINY | changes)
        folder = shared / f"{behaviour}{short_hash(repr(rollout))}"
        video = folder / f"{rollout.sample_id}.mp4"
        with FileLock(f"{folder}.lock"):
            return video if video.exists() else render_rollout(rollout, folder)

    return render


@pytest.fixture
def place(rendered, tmp_path):
    """Copies a rendered rollout into a model's folder under tmp_path/results."""

    def copy(model="model", *what, **changes):
        video = rendered(*what, **changes)
        shutil.copytree(video.parent, tmp_path / "results" / model, dirs_exist_ok=True)
        return tmp_path / "results" / model / video.name

    return copy


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def dino_weights():
    try:
        return fetch_weights(DINO, None)
    except NotApplicable as error:
        pytest.skip(error.message)


@pytest.fixture(scope="session")
def fp32(dino_weights):
    return Resources("cpu", "fp32")
