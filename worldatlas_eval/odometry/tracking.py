"""Following corners from each frame to the next (pyramidal Lucas-Kanade). No frame meets any but its neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Ints, Mask
from worldatlas_eval.imaging.levelling import band_passed, levelled

LONG_SIDE = 416
CORNERS = 350
SPACING = 12
WINDOW = 13
MIN_FOLLOWED = 15
# After a cut, a few corners always find something that looks like them.
MIN_SURVIVING_SHARE = 0.2
# With fewer survivors, the camera may have moved farther than Lucas-Kanade can reach.
DOUBTFUL_SHARE = 0.6
MAX_ROUND_TRIP_PIXELS = 0.4
MAX_PATCH_ERROR = 22.0
STILL_PIXELS = 0.5
SEARCH_SHRINK = 4
SHIFTS_TRIED = 2
VAIN_SEARCHES = 6


@dataclass(frozen=True)
class Sighting:
    """The corners in one frame. Ids rise, and last as long as the corner is followed."""

    frame: int
    ids: Ints
    pixels: Floats

    def shared_with(self, other: "Sighting") -> tuple[Ints, Floats, Floats]:
        """The ids in both, with their pixels here and there."""
        ids, here, there = np.intersect1d(self.ids, other.ids, assume_unique=True, return_indices=True)
        return ids, self.pixels[here], other.pixels[there]

    def within(self, allowed: Mask) -> "Sighting":
        columns, rows = np.rint(self.pixels).astype(int).T
        return Sighting(self.frame, self.ids[kept := allowed[rows, columns]], self.pixels[kept])


class CornerTracker:
    def __init__(self, corners: int = CORNERS, restock: bool = True) -> None:
        self.sightings: list[Sighting] = []
        self._corners, self._next_id, self._stocked = corners, 0, 0
        self._restock, self._vain_searches = restock, 0
        self._previous: Image | None = None

    def add(self, number: int, grey: Image, only_if_sure: bool = False) -> bool:
        """Follows the corners into this frame. With `only_if_sure`, it passes over a frame that is hard to reach."""
        ids: Ints = np.zeros(0, np.int32)
        pixels: Floats = np.zeros((0, 2), np.float32)
        picture = levelled(grey)
        if self._previous is not None and len((last := self.sightings[-1]).ids) >= MIN_FOLLOWED:
            there, kept = _followed(self._previous, picture, last.pixels)
            if kept.mean() < DOUBTFUL_SHARE and self._is_worth_searching():
                if only_if_sure and _moved_far(last.pixels, there, kept):
                    return False
                found, kept_now = _followed_far(self._previous, picture, last.pixels, there, kept)
                helped = kept_now.sum() >= max(1.5 * kept.sum(), MIN_FOLLOWED, MIN_SURVIVING_SHARE * len(kept))
                there, kept, self._vain_searches = found, kept_now, 0 if helped else self._vain_searches + 1
            if kept.sum() >= max(MIN_FOLLOWED, MIN_SURVIVING_SHARE * len(kept)):
                ids, pixels = last.ids[kept], there[kept]
        if len(ids) <= 0.95 * self._stocked and (self._restock or not self.sightings):
            fresh = _new_corners(picture, pixels, self._corners - len(ids))
            ids = np.append(ids, np.arange(self._next_id, self._next_id + len(fresh), dtype=np.int32))
            pixels, self._next_id, self._stocked = np.vstack([pixels, fresh]), self._next_id + len(fresh), len(ids)
        self.sightings.append(Sighting(number, ids, pixels))
        self._previous = picture
        return True

    def _is_worth_searching(self) -> bool:
        """In murky video every step is doubtful and no search helps, so searches that keep failing grow rare."""
        return self._vain_searches < VAIN_SEARCHES or len(self.sightings) % self._vain_searches == 0


def _moved_far(before: Floats, after: Floats, kept: Mask) -> bool:
    """Whether corners were lost through speed. If those that are left hardly moved, it was through murk."""
    moved = np.hypot(*(after - before)[kept].T)
    return len(moved := moved[moved > STILL_PIXELS]) < MIN_FOLLOWED or bool(np.median(moved) > 2 * WINDOW)


def _followed(before: Image, after: Image, pixels: Floats, guess: Floats | None = None) -> tuple[Floats, Mask]:
    """Where each corner went, and whether that is sure. `guess` is a homography from `before` to `after`."""

    def flow(one: Image, other: Image, points: Floats) -> tuple[Image, Image, Image]:
        return cv2.calcOpticalFlowPyrLK(one, other, points, points.copy(), winSize=(WINDOW, WINDOW), maxLevel=3)

    def inside(points: Floats) -> Mask:
        return np.asarray(((points >= WINDOW / 2) & (points <= np.subtract(size, 1 + WINDOW / 2))).all(axis=1))

    size = after.shape[1], after.shape[0]
    if guess is not None:
        before = cv2.warpPerspective(before, guess, size, borderValue=(128,))
        pixels = np.asarray(cv2.perspectiveTransform(pixels[None], guess)[0], np.float32)
    there, found, error = flow(before, after, pixels)
    back, found_back, _ = flow(after, before, there)
    returned = np.hypot(*(back - pixels).T) <= MAX_ROUND_TRIP_PIXELS * (1 if guess is None else 2)
    sure = returned & ((found & found_back).ravel() == 1) & (error.ravel() <= MAX_PATCH_ERROR)
    return there, sure & inside(there) & (guess is None or inside(pixels))


def _followed_far(before: Image, after: Image, pixels: Floats, there: Floats, kept: Mask) -> tuple[Floats, Mask]:
    """Tries again from coarse shifts of the whole picture, and then from the homography that the best try shows."""

    def moving(attempt: tuple[Floats, Mask]) -> Mask:
        # Overlays are followed whatever the camera does, so they say nothing about a try.
        found: Mask = attempt[1] & (np.hypot(*(attempt[0] - pixels).T) > STILL_PIXELS)
        return found

    def support(attempt: tuple[Floats, Mask]) -> tuple[int, Image | None]:
        if (chosen := moving(attempt)).sum() < MIN_FOLLOWED // 2:
            return 0, None
        homography, agree = cv2.findHomography(pixels[chosen], attempt[0][chosen], cv2.USAC_DEFAULT, 4.0, maxIters=200)
        return (0, None) if homography is None else (int(agree.sum()), homography)

    attempts = [(there, kept), *(_followed(before, after, pixels, shift) for shift in _likely_shifts(before, after))]
    (count, homography), best = max(((support(attempt), attempt) for attempt in attempts), key=lambda one: one[0][0])
    if homography is not None and support(again := _followed(before, after, pixels, homography))[0] > count:
        best = again
    return (
        best
        if best[1].sum() > kept.sum() or moving(best).sum() >= 2 * max(moving((there, kept)).sum(), 8)
        else (there, kept)
    )


def _likely_shifts(before: Image, after: Image) -> Iterator[Floats]:
    """The peaks of the two pictures' correlation, as homographies. Staying still has been tried already."""
    one, other = (
        band_passed(
            cv2.resize(picture, None, fx=1 / SEARCH_SHRINK, fy=1 / SEARCH_SHRINK, interpolation=cv2.INTER_AREA), 1, 6
        )
        for picture in (before, after)
    )
    reach_y, reach_x = (side // 2 for side in one.shape)
    padded = cv2.copyMakeBorder(other, reach_y, reach_y, reach_x, reach_x, cv2.BORDER_CONSTANT)
    surface = cv2.matchTemplate(padded, one, cv2.TM_CCORR)
    x, y = reach_x, reach_y
    for _ in range(SHIFTS_TRIED):
        cv2.circle(surface, (x, y), 4, (-1e30,), -1)
        x, y = cv2.minMaxLoc(surface)[3]
        yield np.array([[1, 0, SEARCH_SHRINK * (x - reach_x)], [0, 1, SEARCH_SHRINK * (y - reach_y)], [0, 0, 1.0]])


def _new_corners(picture: Image, taken: Floats, wanted: int) -> Floats:
    free = np.zeros(picture.shape, np.uint8)
    free[WINDOW // 2 + 1 : -WINDOW // 2, WINDOW // 2 + 1 : -WINDOW // 2] = 255
    for x, y in np.rint(taken).astype(int).tolist():
        cv2.circle(free, (x, y), SPACING, (0,), -1)
    # A blank wall's strongest corners are coding noise.
    free[cv2.blur(cv2.absdiff(picture, np.full_like(picture, 128)), (WINDOW, WINDOW)) < 10] = 0
    corners = cv2.goodFeaturesToTrack(picture, wanted, 0.03, SPACING, mask=free, blockSize=5) if wanted > 0 else None
    return np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2).astype(np.float32)
