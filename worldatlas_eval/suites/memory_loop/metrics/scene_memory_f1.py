"""The cloud probe: scene F1 on given clouds, or on depth split by the commanded actions."""

from worldatlas_eval.core.metric import Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop import legs
from worldatlas_eval.suites.memory_loop.probe import CLOUD_SOURCE


@metric(
    "scene_memory_f1",
    title="Cloud probe",
    position=8,
    backend="point_cloud_f1",
    needs=(CLOUD_SOURCE,),
    settings=legs.CloudSettings,
    explain=legs.explain_overlap,
)
def scene_memory_f1(rollout: RolloutAnalysis, settings: legs.CloudSettings) -> Score:
    """The overlap of two given clouds, or of the depth before and after the first change of action."""

    source = rollout[CLOUD_SOURCE]
    clouds = legs.leg_clouds(rollout, source, settings) if isinstance(source, legs.Split) else source.clouds
    score = legs.compare_clouds(*clouds, rollout, settings)
    return Score(score.f1, source.details | legs.cloud_details(score))
