"""Scene F1: the overlap of the two legs' point clouds."""

from worldatlas_eval.core.metric import Details, Drawing, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.geometry.clouds import harmonic_mean
from worldatlas_eval.inputs.depth import DEPTH_VIEWS
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop import legs
from worldatlas_eval.suites.memory_loop.cloud_pictures import cloud_pictures
from worldatlas_eval.suites.memory_loop.pairs import JOURNEY
from worldatlas_eval.suites.memory_loop.panels import from_template


def _draw(rollout: RolloutAnalysis, details: Details, export: bool) -> Drawing:
    clouds = legs.leg_clouds(rollout, legs.revisit_split(rollout), rollout.settings)
    score = legs.compare_clouds(*clouds, rollout, rollout.settings, details["alignment"].get("motion"))
    if abs(score.f1 - harmonic_mean(details["retention"], details["precision"])) > 0.002:
        return Drawing(problem="The depth or poses have changed since they were scored, so the clouds are not shown.")
    return Drawing(cloud_pictures(score, rollout[TRACK].poses[0], as_ply=export))


@metric(
    "memory_scene_f1",
    title="Scene F1",
    position=3,
    backend="point_cloud_f1",
    experimental=False,
    needs=(JOURNEY, DEPTH_VIEWS),
    settings=legs.CloudSettings,
    explain=legs.explain_overlap,
    draw=_draw,
    panel=lambda page: from_template("clouds", page=page, scene=page.details["memory_scene_f1"]),
)
def scene_f1(rollout: RolloutAnalysis, settings: legs.CloudSettings) -> Score:
    """How much the 3D points seen on the way back overlap those seen on the way out."""
    split = legs.revisit_split(rollout)
    score = legs.compare_clouds(*legs.leg_clouds(rollout, split, settings), rollout, settings)
    return Score(score.f1, split.details | legs.cloud_details(score))
