"""What the model was told. What the operator states comes before a file that a submission brings along."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.core.errors import TRANSIENT, NotApplicable
from worldatlas_eval.core.loops import OUT_AND_BACK, steps_of
from worldatlas_eval.core.sample import DialectName, Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.commands import TURN, Command, between, in_opencv_axes, speeds, velocities_of
from worldatlas_eval.geometry.laps import MAX_RECOGNISED_LAPS, is_one_turn, whole_laps
from worldatlas_eval.readers.actions import UnknownLayout, read_script
from worldatlas_eval.readers.dialects.base import Labels, Poses, Timeline
from worldatlas_eval.readers.folder import stem_of
from worldatlas_eval.readers.in_memory import path_of
from worldatlas_eval.readers.key_names import UnknownAction, phrases_in
from worldatlas_eval.readers.labels import timeline_of
from worldatlas_eval.readers.poses import read_matrices
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.readers.timelines import interval_keys, interval_velocities, path_of_steps

# Video models pack four frames into a latent, and a step of a loop lasts longer than one.
FEWEST_FRAMES_OF_A_STEP = 5


def pressed(actions: Sequence[object], dialect: DialectName | None = None) -> Mask:
    """(N, 8). Raises UnknownAction."""
    return timeline_of(Labels(list(actions)), dialect, "The camera_path").keys


def path_velocities(steps: Sequence[str], frame_count: int, dialect: DialectName | None = None) -> Floats:
    return path_of_steps(pressed(steps, dialect), frame_count)


class Commands:
    """One rollout's command, as a path and as keys. Both raise `missing_actions` if nothing says what it was."""

    def __init__(self, files: RolloutFiles, sample: Sample, frame_count: int, settings: Settings | None = None) -> None:
        self._files, self._sample, self._frame_count = files, sample, frame_count
        self._dialect = sample.dialect or (settings.dialect if settings else None)
        self._stated_laps = sample.laps or (settings.laps if settings else None)
        self._stated_convention = settings.command_convention if settings else None
        self._steps_source = "camera_path" if sample.camera_path else "loop"
        self._passed_over: list[str] = []
        self._notes: list[str] = []

    @property
    def warnings(self) -> list[str]:
        """For the details: what was passed over, and how many laps were recognised."""
        return list(dict.fromkeys(self._passed_over + self._notes))

    @property
    def has_bare_matrices(self) -> bool:
        """Whether the command is an array of poses, with nothing to say which way round they are."""
        is_array = (self._files.commanded_poses or "").endswith(".npy")
        return is_array and self._may_use_files and self._lap is None and not self._stated_convention

    @property
    def chose_own_laps(self) -> bool:
        """Whether the model ran several laps that the operator did not ask for."""
        return self.laps > 1 and not self._stated_laps

    def path(self) -> Command:
        if self._follows_steps and self._lap is not None:
            return Command(self._steps_source, path_of_steps(np.tile(self._lap, (self.laps, 1)), self._frame_count))
        if self._may_use_files and (command := self._file_command()):
            return command
        if self._sample.loop == OUT_AND_BACK:
            return Command(OUT_AND_BACK, None, knows_angles=False)
        raise self._missing()

    def keys(self, as_published: bool) -> tuple[Mask, str]:
        """(frames - 1, 8), and where they came from. WorldAtlas reads any action file first, in its own dialect."""
        files = self._files
        if as_published:
            found = self._file_keys(files.actions, True) or self._step_keys(True)
            found = found or self._file_keys(files.commanded_poses, True)
        elif self._follows_steps:
            found = self._step_keys(False)
        elif self._may_use_files:
            # Beside a kit's poses, an action file may still be the submission's own.
            actions = files.actions if files.has_kit_actions or not files.has_kit_command else None
            found = self._file_keys(actions, False) or self._file_keys(files.commanded_poses, False)
        else:
            found = None
        if not found:
            raise self._missing()
        return found

    @cached_property
    def laps(self) -> int:
        """Of the stated loop: as stated, or else as the submission's own command file has them."""
        if self._stated_laps or self._lap is None or self._files.has_kit_command:
            return self._stated_laps or 1
        if not (own_file := self._files.commanded_poses or self._files.actions):
            return 1
        try:
            laps = self._laps_in_file(self._lap)
        except NotApplicable as error:
            if error.code in TRANSIENT:
                raise
            laps = None
        if not laps:
            self._notes.append(
                f"{Path(own_file).name} is passed over: it does not give the stated {self._steps_source}."
            )
        elif laps > 1:
            self._notes.append(
                f"{Path(own_file).name} runs {laps} whole laps of the stated loop, so those are asked for."
            )
        return laps or 1

    def recognise_laps(self, frames: Ints, poses: Floats) -> None:
        """Counts the laps that the camera made, for a model that left no word of them. Call it before `path`."""
        if not self._follows_steps or self._lap is None or self._stated_laps or self.laps > 1 or len(frames) < 2:
            return
        rows = np.interp(np.arange(self._frame_count), frames, np.arange(len(frames)))
        laps = whole_laps(between(velocities_of(poses), rows), path_of_steps(self._lap), knows_angles=True)
        if laps and laps > 1:
            self.laps = laps
            self._notes.append(f"The camera runs {laps} whole laps of the stated loop, so those are asked for.")

    @cached_property
    def _lap(self) -> Mask | None:
        """The keys of each step of the stated loop or camera path."""
        return self._stated_steps(self._dialect)

    def _stated_steps(self, dialect: DialectName | None) -> Mask | None:
        if not (steps := steps_of(self._sample)):
            return None
        try:
            return pressed(steps, dialect)
        except UnknownAction as error:
            self._passed_over.append(f"The camera_path's step {error} names no key that wa-eval knows.")
            return None

    @property
    def _follows_steps(self) -> bool:
        """A kit's files spell out the sample's steps, so they come first, unless laps are stated."""
        in_kit = self._files.has_kit_command and self._stated_laps in (None, 1)
        return not in_kit and self._lap is not None

    @property
    def _may_use_files(self) -> bool:
        """A submission's own could be easier than what was stated, or than the reference's motion."""
        is_stated = steps_of(self._sample) or self._sample.loop == OUT_AND_BACK or self._files.reference
        return self._files.has_kit_command or not is_stated

    def _missing(self) -> NotApplicable:
        video, stem = self._files.video, stem_of(self._files.video)
        if self._passed_over:
            message = " ".join(dict.fromkeys(self._passed_over))
        elif not self._may_use_files:
            message = f"What was stated for {video} names no keys. Add --loop with one of the six loops, or use a kit."
        else:
            message = (
                f"Nothing says how the camera of {video} was told to move. Add --loop out_and_back, or give "
                f"{stem}_commanded_poses.npy, {stem}_actions.json or a camera_path in the manifest."
            )
        return NotApplicable("missing_actions", message)

    def _read(self, path: str | None, dialect: DialectName | None) -> Timeline | Poses | None:
        if not path:
            return None
        if path.endswith(".npy"):
            return Poses(in_opencv_axes(read_matrices(path_of(path)), self._stated_convention or "c2w"))
        try:
            script = read_script(path, self._files, self._frame_count)
            return timeline_of(script, dialect, path) if isinstance(script, Labels) else script
        except UnknownLayout as error:
            problem = str(error)
        except UnknownAction as error:
            problem = f"{path}: the action {error} names no key that wa-eval knows, so the file is passed over."
        # Going on without the operator's command would ask the models something else.
        if self._files.has_kit_command and (path != self._files.actions or self._files.has_kit_actions):
            raise NotApplicable("invalid_input", problem)
        self._passed_over.append(problem)
        return None

    def _source(self, path: str) -> str:
        return "action_file" if path == self._files.actions else "commanded_poses"

    def _file_command(self, with_stated_angles: bool = True) -> Command | None:
        for path in filter(None, (self._files.commanded_poses, self._files.actions)):
            if script := self._read(path, self._dialect):
                velocities = interval_velocities(script, self._frame_count, path)
                command = Command(self._source(path), velocities, knows_angles=isinstance(script, Poses))
                return self._with_stated_angles(command) if with_stated_angles else command
        return None

    def _with_stated_angles(self, command: Command) -> Command:
        """Keys do not say how far they turn. The sample's own path does."""
        if command.knows_angles or command.velocities is None or self._lap is None:
            return command
        stated, turned = (speeds(one)[:, 1].sum() for one in (path_of_steps(self._lap), command.velocities))
        if not stated or not turned:
            return command
        velocities = command.velocities.copy()
        velocities[:, TURN] *= stated * (whole_laps(velocities, path_of_steps(self._lap), False) or 1) / turned
        return replace(command, velocities=velocities, knows_angles=True)

    def _laps_in_file(self, lap: Mask) -> int | None:
        command, steps = self._file_command(with_stated_angles=False), path_of_steps(lap)
        if not command or command.velocities is None:
            return None
        laps = whole_laps(command.velocities, steps, command.knows_angles)
        return self._laps_of_named_steps() if laps and is_one_turn(steps) and not command.knows_angles else laps

    def _laps_of_named_steps(self) -> int:
        """Keys cannot tell one full turn from two. Steps under the loop's own names can: a pan is 30 degrees."""
        script = read_script(self._files.actions or "", self._files, self._frame_count)
        steps = list(map(phrases_in, steps_of(self._sample)))
        listed = list(map(phrases_in, script.actions)) if isinstance(script, Labels) else []
        laps = len(listed) // len(steps)
        # With about a label for each frame or latent, their number says nothing of the angle.
        are_steps = len(listed) * FEWEST_FRAMES_OF_A_STEP < self._frame_count
        return laps if are_steps and 1 <= laps <= MAX_RECOGNISED_LAPS and listed == steps * laps else 1

    def _dialect_for(self, as_published: bool) -> DialectName | None:
        return self._dialect or ("worldatlas" if as_published else None)

    def _file_keys(self, path: str | None, as_published: bool) -> tuple[Mask, str] | None:
        script = self._read(path, self._dialect_for(as_published))
        if not path or not script:
            return None
        return interval_keys(script, self._frame_count, path, as_published), self._source(path)

    def _step_keys(self, as_published: bool) -> tuple[Mask, str] | None:
        if (keys := self._stated_steps(self._dialect_for(as_published))) is None:
            return None
        keys = np.tile(keys, ((self._stated_laps or 1) if as_published else self.laps, 1))
        if as_published:  # WorldAtlas reads a pan as also stepping back and to that side
            pans = keys[:, 4:6]
            keys[:, 1] |= pans.any(axis=1)
            keys[:, 2:4] |= pans
        return interval_keys(Timeline(keys), self._frame_count, self._steps_source, as_published), self._steps_source
