"""What the model was told: commanded poses, an action file, or the sample's camera path."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.loops import OUT_AND_BACK, PAN_DEGREES, steps_of
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.geometry import commands
from worldatlas_eval.geometry.commands import KEY_VELOCITIES, KEYS, TURN, Command
from worldatlas_eval.readers.actions import Timeline, read_timeline, require_video_length
from worldatlas_eval.readers.folder import stem_of
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.key_names import UnknownAction, keys_named
from worldatlas_eval.readers.poses import read_matrices
from worldatlas_eval.readers.sidecars import RolloutFiles

Found = TypeVar("Found")


def pressed(actions: Sequence[object]) -> Mask:
    """(N, 8). Raises UnknownAction."""
    named = map(keys_named, actions)
    return np.array([[key in keys for key in KEYS] for keys in named], bool).reshape(-1, len(KEYS))


def path_velocities(steps: Sequence[str], frame_count: int) -> Floats:
    """A push is 1 unit, and a pan 30 degrees."""
    whole = pressed(steps) @ KEY_VELOCITIES
    whole[:, TURN] *= np.radians(PAN_DEGREES)
    return commands.step_velocities(whole, frame_count)


class Commands:
    """One rollout's command, as a path and as keys. Both raise `missing_actions` if nothing says what it was."""

    def __init__(self, files: RolloutFiles, sample: Sample, frame_count: int) -> None:
        self._files, self._sample, self._frame_count = files, sample, frame_count
        self._steps = steps_of(sample)
        self._path_source = "camera_path" if sample.camera_path else "loop"
        # A manifest's path is the same for every model. A file that a submission brings along could be an easier one.
        self._steps_first = bool(sample.camera_path) and not files.has_kit_command
        self.warnings: list[str] = []

    def path(self) -> Command:
        files = self._from_poses, self._from_actions
        return self._first(
            *((self._from_steps, *files) if self._steps_first else (*files, self._from_steps)), self._out_and_back
        )

    def keys(self, as_published: bool) -> tuple[Mask, str]:
        """(frames - 1, 8), and where they came from."""

        def in_actions() -> tuple[Mask, str] | None:
            timeline = read_timeline(self._files, self._frame_count)
            return (self._action_keys(timeline, as_published)[0], "action_file") if timeline else None

        def in_poses() -> tuple[Mask, str] | None:
            command = self._from_poses()
            return (
                None
                if not command or command.velocities is None
                else (commands.keys_of(command.velocities), command.source)
            )

        def in_steps() -> tuple[Mask, str] | None:
            if not self._steps:
                return None
            keys = pressed(self._steps)
            if as_published:  # WorldAtlas reads a pan as also stepping back and to that side
                pans = keys[:, 4:6]
                keys[:, 1] |= pans.any(axis=1)
                keys[:, 2:4] |= pans
            return keys[self._rows(Timeline(list(self._steps)), as_published)], self._path_source

        return self._first(
            in_actions, *((in_steps, in_poses) if as_published or self._steps_first else (in_poses, in_steps))
        )

    def _first(self, *sources: Callable[[], Found | None]) -> Found:
        for source in sources:
            try:
                if found := source():
                    return found
            except UnknownAction as error:
                self.warnings.append(f"The action {error} names no key that wa-eval knows, so its list is passed over.")
        stem = stem_of(self._files.video)
        message = (
            f"Nothing says how the camera of {self._files.video} was told to move. Add --loop out_and_back, or give "
            f"{stem}_commanded_poses.npy, {stem}_actions.json or a camera_path in the manifest."
        )
        raise NotApplicable("missing_actions", " ".join([message, *self.warnings]))

    def _from_poses(self) -> Command | None:
        if not self._files.commanded_poses:
            return None
        return command_of_poses(
            read_matrices(Path(self._files.commanded_poses)), self._frame_count, self._files.commanded_poses
        )

    def _from_steps(self) -> Command | None:
        return Command(self._path_source, path_velocities(self._steps, self._frame_count)) if self._steps else None

    def _out_and_back(self) -> Command | None:
        return Command(OUT_AND_BACK, None, knows_angles=False) if self._sample.loop == OUT_AND_BACK else None

    def _from_actions(self) -> Command | None:
        if not (timeline := read_timeline(self._files, self._frame_count)):
            return None
        velocities = self._action_keys(timeline, as_published=False)[1]
        require_video_length(self._files, timeline, self._frame_count)
        # Keys do not say how far they turn. The sample's own path does.
        pans = sum(step.startswith("pan_") for step in self._steps)
        turned = commands.speeds(velocities)[:, 1].sum()
        if pans and turned:
            velocities[:, TURN] *= pans * np.radians(PAN_DEGREES) / turned
        return Command("action_file", velocities, knows_angles=bool(pans and turned))

    def _action_keys(self, timeline: Timeline, as_published: bool) -> tuple[Mask, Floats]:
        """The action file's keys for each interval, and their velocities in no particular unit."""
        rows = self._rows(timeline, as_published)
        if not timeline.from_devices:
            keys = pressed(timeline.actions)
            return keys[rows], keys[rows] @ KEY_VELOCITIES
        buttons, (pitch, yaw) = self._devices(timeline)
        keys = np.column_stack([buttons > 0.5, yaw < 0, yaw > 0, pitch > 0, pitch < 0])
        velocities = keys[:, :4] @ KEY_VELOCITIES[:4]
        velocities[:, 3], velocities[:, 4] = pitch, yaw
        return keys[rows], velocities[rows]

    def _devices(self, timeline: Timeline) -> tuple[Floats, Floats]:
        """(N, 4) buttons, and (2, N) pitch and yaw."""
        tables = []
        for device, width in enumerate((4, 2)):
            try:
                table = np.array([action[device] for action in timeline.actions], np.float64)
            except (TypeError, ValueError, OverflowError):
                table = np.zeros(0)
            if table.ndim != 2 or not (np.abs(table) < 1e30).all():
                problem = "`keyboard_condition` and `mouse_condition` must be rows of numbers, all of one length."
                raise invalid(Path(self._files.actions or ""), problem)
            tables.append(np.pad(table, ((0, 0), (0, width)))[:, :width])
        return tables[0], tables[1].T

    def _rows(self, timeline: Timeline, as_published: bool) -> Ints:
        """Each interval's action. A short timeline holds its last, and a long one is cut."""
        count = len(timeline.actions)
        if not timeline.frames_per_action and not as_published:
            return commands.step_of_each_interval(count, self._frame_count)
        frames = timeline.frames_per_action or math.ceil(self._frame_count / count)
        rows: Ints = np.minimum(np.arange(self._frame_count - 1) / frames + 1e-9, count - 1).astype(int)
        return rows


def command_of_poses(poses: Floats, frame_count: int, name: str) -> Command:
    """The poses are spread over the video, so that a model with another frame rate is asked the same."""
    if len(poses) < 2:
        raise invalid(Path(name), "one pose is no path. Give a row for each frame.")
    frames = np.linspace(0, len(poses) - 1, frame_count)
    return Command("commanded_poses", commands.between(commands.velocities_of(poses), frames))
