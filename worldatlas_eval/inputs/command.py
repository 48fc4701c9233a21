"""The command: how the camera was told to move."""

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.commands import Command
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.reference_motion import REFERENCE_COMMAND
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.commands import Commands
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _command_files(rollout: RolloutAnalysis) -> Commands:
    return Commands(rollout.files, rollout.sample, rollout[VIDEO].frame_count, rollout.settings)


def _stated(rollout: RolloutAnalysis) -> Command | None:
    """None if the reference stands in for it."""
    try:
        return rollout[COMMAND_FILES].path()
    except NotApplicable as error:
        if error.code != "missing_actions" or not rollout.files.reference:
            raise
    _ = rollout[PAIRING]
    return None


def _command(rollout: RolloutAnalysis) -> Command:
    return rollout[STATED_COMMAND] or rollout[REFERENCE_COMMAND]


COMMAND_FILES = register(Input(name="commands", make=_command_files, files=("command",), needs=(VIDEO,)))
STATED_COMMAND: Input[Command | None] = register(
    Input(
        name="stated_command",
        make=_stated,
        needs=(COMMAND_FILES,),
        may_use=(PAIRING,),
        announce=lambda rollout: rollout[STATED_COMMAND],
    )
)
COMMAND = register(
    Input(
        name="command",
        word="command",
        make=_command,
        needs=(STATED_COMMAND,),
        may_use=(REFERENCE_COMMAND,),
        checked=False,
    )
)


def has_command(rollout: RolloutAnalysis) -> bool:
    """Raises if there is one that cannot be read."""
    try:
        _ = rollout[STATED_COMMAND]
    except NotApplicable as error:
        if error.code != "missing_actions":
            raise
        return False
    return True


def command_details(rollout: RolloutAnalysis, source: str | None) -> Details:
    warnings = list(dict.fromkeys(rollout[COMMAND_FILES].warnings))
    return {"command_source": source} | ({"warnings": warnings} if warnings else {})
