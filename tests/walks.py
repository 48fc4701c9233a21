"""Rooms filmed along any path, and the recall of frames that are in memory."""

from functools import cache
from unittest.mock import patch

import numpy as np
from scipy.spatial.transform import Rotation
from support import RECALL, TINY

import worldatlas_eval as wa
from worldatlas_eval.synthetic import behaviours


def film(waypoints, frames=97, seed=91, drawn=True, **changes):
    """The pictures and poses of a steady walk through (x, z, degrees of yaw)."""
    places = np.linspace(0, len(waypoints) - 1, frames)
    x, z, yaw = (np.interp(places, range(len(waypoints)), values) for values in np.transpose(waypoints))
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, 0, 3], poses[:, 2, 3] = x, z
    poses[:, :3, :3] = Rotation.from_euler("y", yaw[:, None], degrees=True).as_matrix()
    rollout = behaviours.Rollout(seed=seed, **TINY | {"frames": frames} | changes)
    with patch.object(behaviours, "true_poses", lambda rollout: poses):
        return [picture for picture, _ in behaviours.views(rollout)] if drawn else [], poses


@cache
def _scorer():
    return wa.Scorer(RECALL, threads=1)


def record_of(pictures, fps=1, **more):
    return _scorer().score(np.asarray(pictures), fps, sample_id="x", **more)


def result_of(pictures, fps=1):
    return record_of(pictures, fps).metrics[RECALL]
