"""One rollout's analysis, for use in the caller's own process."""

import os
from pathlib import Path

from worldatlas_eval.core.config import Config, load_config, with_options
from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder
from worldatlas_eval.rollout.analysis import RolloutAnalysis, Workspace
from worldatlas_eval.rollout.resources import Resources


def analyze_memory_rollout(
    video: str | Path | RolloutFiles,
    settings: Settings | Config | str | Path = "default",
    *,
    sample: Sample | None = None,
    resources: Resources | None = None,
    estimate_poses: bool = False,
) -> RolloutAnalysis:
    """Every input may be read, and nothing is until it is asked for."""
    config = Config("", settings, {}) if isinstance(settings, Settings) else load_config(settings)
    if estimate_poses:
        config = with_options(config, estimate_poses=True)
    if not isinstance(video, RolloutFiles):
        path = os.path.abspath(video)
        video = SidecarFinder(os.path.dirname(path)).files_of(path)
    sample = sample or completed(Sample(sample_id=Path(video.video).stem))
    return RolloutAnalysis(Workspace(video, sample, config.settings, resources or Resources()))
