"""Reading what a metric needs, with the readers that scoring uses, and computing nothing."""

from worldatlas_eval.core.registry import Metric
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def require_inputs(metric: Metric, rollout: RolloutAnalysis) -> None:
    """Raises the NotApplicable that scoring would, as far as headers, poses and first frames can tell."""
    for need in metric.needs:
        if need == "video":
            _ = rollout.video.size
        elif need == "clouds":
            from worldatlas_eval.suites.memory_loop.probe import probe_source

            probe_source(rollout)
        elif need.startswith("depth"):
            if need == "depth" or rollout.files.depth:
                next(rollout.depth_views([0]))
        elif not rollout.estimates_poses:
            _ = rollout.track if need == "poses" else rollout.cameras
    if metric.name == "memory_return_gate" and not rollout.estimates_poses:
        metric.compute(rollout, rollout.settings)  # only the revisits tell whether a short track is enough
    elif metric.frames and not rollout.estimates_poses:
        metric.frames(rollout)
