"""Operations on a whole camera track."""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Ints, Mask
from worldatlas_eval.geometry.motion import turn

# A jump is this many times faster than all but the fastest twentieth of the track.
JUMP_SPEED = 6.0


def angles_between(one: Floats, other: Floats) -> Floats:
    """In radians, between rotation matrices."""
    angles: Floats = np.arccos(np.clip((np.sum(one * other, axis=(-2, -1)) - 1) / 2, -1, 1))
    return angles


def poses_at(wanted: Array, frames: Ints, poses: Floats) -> Floats:
    """Interpolated at a steady pace. Past either end, the camera stands still."""
    rows = np.interp(wanted, frames, np.arange(len(frames)))
    found: Floats = poses[rows.astype(int)]
    if (is_between := rows % 1 > 0).any():
        from scipy.spatial.transform import Rotation, Slerp  # a video with a pose for every frame is spared the import

        turns = Slerp(np.arange(len(poses)), Rotation.from_matrix(poses[:, :3, :3]))
        found[is_between, :3, :3] = turns(rows[is_between]).as_matrix()
        found[:, :3, 3] = np.transpose([np.interp(rows, np.arange(len(poses)), axis) for axis in poses[:, :3, 3].T])
    return found


def carried_on(frames: Ints, poses: Floats, frame_count: int, fps: float) -> tuple[Ints, Floats]:
    """The track over the whole video, had the camera kept up the motion of its first second and of its last."""
    lead, tail = np.arange(frames[0]), np.arange(frames[-1] + 1, frame_count)

    def beyond(end: int, offsets: Ints, side: int) -> Floats:
        inner = poses_at(np.array([frames[end] - side * fps]), frames, poses)[0]
        motion = np.linalg.inv(inner) @ poses[end]
        steps = np.tile(np.eye(4), (len(offsets), 1, 1))
        for step, seconds in zip(steps, offsets / fps, strict=True):
            step[:3, :3], step[:3, 3] = turn(seconds * cv2.Rodrigues(motion[:3, :3])[0]), seconds * motion[:3, 3]
        return np.asarray(poses[end] @ steps, np.float64)

    longer = np.concatenate([beyond(0, frames[0] - lead, -1), poses, beyond(-1, tail - frames[-1], 1)])
    return np.concatenate([lead, frames, tail]), longer


def step_lengths(poses: Floats, scale: float) -> Floats:
    """From each pose to the next, in half turns plus lengths of `scale`."""
    walked = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) / scale if scale > 1e-6 else 0
    lengths: Floats = angles_between(poses[:-1, :3, :3], poses[1:, :3, :3]) / np.pi + walked
    return lengths


def find_jumps(frames: Ints, poses: Floats, scale: float, least: float) -> Mask:
    """For each step, whether it is longer than `least`, and so much faster than the rest that it is a cut."""
    lengths = step_lengths(poses, scale)
    if not len(speeds := lengths / np.diff(frames)):
        return np.zeros(0, bool)
    jumps: Mask = (lengths > least) & (speeds > JUMP_SPEED * np.percentile(speeds, 95, method="lower"))
    return jumps


def without_jumps(poses: Floats, jumps: Mask) -> Floats:
    """The track as if the camera had stood still across each jump."""
    joined = poses.copy()
    for step in np.flatnonzero(jumps):
        joined[step + 1 :] = joined[step] @ np.linalg.inv(joined[step + 1]) @ joined[step + 1 :]
    return joined
