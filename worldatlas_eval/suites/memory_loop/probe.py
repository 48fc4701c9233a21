"""Where the cloud probe's two clouds come from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.depth import DEPTH_VIEWS
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.actions import first_run_share
from worldatlas_eval.readers.cloud_paths import named_cloud_paths
from worldatlas_eval.readers.clouds import read_bundled_clouds, read_cloud
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.legs import Split


@dataclass(frozen=True)
class GivenClouds:
    clouds: tuple[Floats, Floats]
    details: dict[str, Any]


def _cloud_source(rollout: RolloutAnalysis) -> GivenClouds | Split:
    """Named cloud files, else a bundle, else the depth split where the first action ends."""
    files = rollout.files
    if paths := named_cloud_paths(files, rollout.sample):
        return GivenClouds((read_cloud(paths[0]), read_cloud(paths[1])), {"split_source": "explicit_clouds"})
    if files.bundled_clouds:
        return GivenClouds(read_bundled_clouds(Path(files.bundled_clouds)), {"split_source": "bundled_clouds"})
    rollout.vet(DEPTH_VIEWS)
    _ = rollout[DEPTH_VIEWS]
    rows = len(rollout[TRACK].frames)
    if rows < 2:
        raise NotApplicable("too_few_frames", f"{files.poses} has one pose, which cannot be split.")
    share, origin = first_run_share(files, rollout.sample, rollout[VIDEO].frame_count)
    cut = min(max(round(share * (rows - 1)), 1), rows - 1)
    details = {
        "split_source": "action_boundary",
        "action_source": origin,
        "first_run_share": share,
        "split_index": int(rollout[TRACK].file_rows[cut]),
    }
    return Split(0, cut, rows, details)


CLOUD_SOURCE = register(
    Input(name="clouds", word="clouds", make=_cloud_source, files=("clouds", "command"), may_use=(DEPTH_VIEWS,))
)
