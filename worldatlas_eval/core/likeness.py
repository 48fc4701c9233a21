"""Knowing a video by its pictures, whatever container, codec or size it was saved in."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.arrays import Ints

# A sketch is this many frames from the first to the last, each as this many cells of grey.
SKETCH_FRAMES, SKETCH_SIZE = 6, (16, 9)
# In grey levels. Encoding again moves no cell farther than the first, and a frame's mean no farther than the second.
SAME_CELL, SAME_MEAN = 6, 3.0
# A video moves if some frame's cells are on average this far from its first frame's. Videos that move less look alike
# merely because they start from one image.
LEAST_MOVEMENT = 6.0


def are_alike(one: bytes, other: bytes) -> bool:
    """For two sketches, or for one frame of each."""
    cells = np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8)
    return bool(np.abs(cells).max() <= SAME_CELL)


def moves(sketch: bytes) -> bool:
    frames = np.frombuffer(sketch, np.uint8).reshape(SKETCH_FRAMES, -1).astype(np.int16)
    return bool(np.abs(frames - frames[0]).mean(axis=1).max() >= LEAST_MOVEMENT)


def originals(sketches: Sequence[bytes]) -> list[int]:
    """For each sketch, the place of one that stands for all that are like it."""
    found = list(range(len(sketches)))

    def root(place: int) -> int:
        while found[place] != place:
            found[place] = found[found[place]]  # shortens the way for next time
            place = found[place]
        return place

    for one, other in _candidates(sketches).tolist():
        if root(one) != root(other) and are_alike(sketches[one], sketches[other]):
            found[root(other)] = root(one)
    return [root(place) for place in range(len(found))]


def _candidates(sketches: Sequence[bytes]) -> Ints:
    """(N, 2) places of sketches whose frames are equally bright. Comparing every pair would take minutes."""
    pairs = [np.zeros((0, 2), np.int64)]
    if len(sketches) > 1:
        frames = np.frombuffer(b"".join(sketches), np.uint8).reshape(len(sketches), SKETCH_FRAMES, -1)
        means = frames.mean(axis=2, dtype=np.float32)
        order = np.argsort(means[:, -1])
        means = np.ascontiguousarray(means[order].T)
        for apart in range(1, len(order)):
            close = np.abs(means[:, apart:] - means[:, :-apart]) <= SAME_MEAN
            if not close[-1].any():  # they are sorted by that frame, so those farther apart are no closer
                break
            rows = np.flatnonzero(close.all(axis=0))
            pairs.append(np.column_stack([order[rows], order[rows + apart]]))
    return np.concatenate(pairs)
