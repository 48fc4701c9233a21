"""Recall: of the scenery that left the view and came back, the share that came back the same."""

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.inputs.camera_path import lost_camera
from worldatlas_eval.inputs.command import COMMAND, COMMAND_FILES, COMMANDS_AS_RUN, command_details, has_command
from worldatlas_eval.inputs.recall import EVIDENCE
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.reference_motion import no_revisit
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.recall.commanded_revisits import CommandedRevisits
from worldatlas_eval.recall.comparison import to_pixels_of
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.commanded import OBEDIENCE, WAY_BACK
from worldatlas_eval.suites.memory_loop.curves import recall_chart
from worldatlas_eval.suites.memory_loop.panels import from_template
from worldatlas_eval.suites.memory_loop.recall_details import details_of
from worldatlas_eval.suites.memory_loop.sentences import explain_recall


def _panel(page: SamplePage) -> str:
    details = page.details["memory_recall"]
    return from_template("recall", chart=recall_chart(details)) if details.get("revisits") else ""


@metric(
    "memory_recall",
    title="Recall",
    position=0,
    backend="aligned_correlation",
    needs=(EVIDENCE,),
    may_use=(WAY_BACK,),
    settings=Settings,
    gated=False,
    check=has_command,
    revision=3,
    columns={"share_that_returned": "Came back", "seconds_out_of_view": "Away (s)"},
    explain=lambda details, settings: explain_recall(details),
    panel=_panel,
    tolerance=0.02,
)
def recall(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """Of the scenery that left the view and came back, the share that came back the same."""
    asked = _commanded_revisits(rollout)
    video, evidence, screen = rollout[VIDEO], rollout[EVIDENCE], rollout[OVERLAYS]
    _require_known(rollout)
    commands = rollout[COMMANDS_AS_RUN if asked else COMMAND_FILES]
    # A timed command says how long is long enough, unless the model made it easier by running more laps.
    own_laps = commands.laps if asked and commands.chose_own_laps else 1
    is_timed = asked and asked.are_timed and own_laps == 1
    tested = evidence.area_tested * (1.0 if is_timed else evidence.time_tested(own_laps))
    details = details_of(evidence, to_pixels_of(screen.inside(rollout[THUMBNAILS].size).mask)) | {
        "share_tested": round(tested, 3),
        "screen": screen.details(),
        "frame_count": video.frame_count,
        "fps": video.fps,
        **command_details(commands, rollout[COMMAND].source if asked else None),
    }
    score = evidence.share_kept * tested
    if not asked:
        return Score(score, details)
    came_back, reached = asked.reached(evidence, rollout[WAY_BACK] or 0)
    turned = asked.share_of_turn_made(evidence)
    details |= {
        "recall_where_reached": round(score, 4),
        "following": rollout[OBEDIENCE].score(rollout[WAY_BACK]),
        "share_reached": round(float(reached.mean()), 3),
        "share_too_soon": round(float((came_back & ~reached).mean()), 3),
        "share_of_turn_made": round(turned, 3),
        "commanded_revisits": [[*pair, int(done)] for pair, done in zip(asked.frames.tolist(), reached, strict=True)],
    }
    return Score(score * float(reached.mean()) * turned, details)


def _commanded_revisits(rollout: RolloutAnalysis) -> CommandedRevisits | None:
    """None without a command."""
    if not has_command(rollout):
        return None
    if len(rollout[OBEDIENCE].revisits):
        return CommandedRevisits(rollout[OBEDIENCE])
    is_reference = rollout[COMMAND].source == "reference"
    raise no_revisit(rollout[REFERENCE][VIDEO].path if is_reference else f"The command of {rollout[VIDEO].path}")


def _require_known(rollout: RolloutAnalysis) -> None:
    """Not knowing is not forgetting. A video with no recall counts as 0 in a ranking, so this is no way out."""
    video, evidence = rollout[VIDEO], rollout[EVIDENCE]
    if evidence.unknown == "lost":
        raise lost_camera(rollout)
    if evidence.unknown == "elsewhere":
        raise NotApplicable(
            "too_little_overlap",
            f"{video.path}: the camera came back, but to a spot too far off to compare from.",
        )
