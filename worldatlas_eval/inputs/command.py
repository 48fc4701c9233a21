"""The command: how the camera was told to move."""

from dataclasses import replace

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.commands import Command
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.inputs.camera_path import CAMERA_PATH
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.reference_motion import REFERENCE_COMMAND
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.commands import Commands
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# A video follows a command if it makes this share of it. Another convention fits if it gains the second,
# and two fit equally within the third.
FOLLOWS_FROM, PLAINLY_BETTER, EQUALLY_GOOD = 0.8, 0.2, 0.05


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


def _as_run(rollout: RolloutAnalysis) -> Commands:
    """With the laps that the camera made, once the video has shown that the files are read the right way."""
    commands, path = _command_files(rollout), rollout[CAMERA_PATH]
    commands.recognise_laps(path.frames, path.poses)
    if commands.has_bare_matrices and rollout.settings.refuse_wrong_tracks and len(path.frames) > 2:
        _require_convention(rollout, path)
    return commands


def _require_convention(rollout: RolloutAnalysis, path: CameraPath) -> None:
    """The convention that fits best is never simply taken: it would excuse a model that turned the wrong way."""

    def share_done(convention: str) -> float:
        settings = replace(rollout.settings, command_convention=convention)
        command = Commands(rollout.files, rollout.sample, rollout[VIDEO].frame_count, settings).path()
        return Obedience(path, command).share_done

    as_read = share_done("c2w")
    if as_read >= FOLLOWS_FROM:
        return
    others = {convention: share_done(convention) for convention in ("w2c", "c2w_opengl", "w2c_opengl")}
    least = max(FOLLOWS_FROM, as_read + PLAINLY_BETTER, max(others.values()) - EQUALLY_GOOD)
    if fitting := [convention for convention, share in others.items() if share >= least]:
        raise NotApplicable(
            "ambiguous_input",
            f"{rollout.files.video} does not follow {rollout.files.commanded_poses} read as camera-to-world in "
            f"OpenCV's axes, but does as {' or '.join(fitting)}. Add --command-convention with the one that the file "
            "has, or with c2w if the model really went the other way.",
        )


def _command(rollout: RolloutAnalysis) -> Command:
    return rollout[COMMANDS_AS_RUN].path() if rollout[STATED_COMMAND] else rollout[REFERENCE_COMMAND]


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
COMMANDS_AS_RUN = register(
    Input(name="commands_as_run", make=_as_run, files=("command",), needs=(VIDEO, CAMERA_PATH), checked=False)
)
COMMAND = register(
    Input(
        name="command",
        word="command",
        make=_command,
        needs=(STATED_COMMAND,),
        may_use=(COMMANDS_AS_RUN, REFERENCE_COMMAND),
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


def command_details(commands: Commands, source: str | None) -> Details:
    warnings = commands.warnings
    return {"command_source": source} | ({"warnings": warnings} if warnings else {})
