"""Finding what is fixed to the screen: bars around the picture, and keys, toolbars, watermarks and avatars on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Mask
from worldatlas_eval.imaging.levelling import band_passed, blurred, correlation, grey_of

BAR_TOLERANCE = 5  # grey levels
MIN_BAR_PIXELS = 2
NOISE = 1.0  # grey levels of band-passed detail
WINDOW = 2.5
MIN_FLOW_PIXELS = 2.5
MIN_VOTES = 3
MIN_LEAD = 0.03
AVATAR_REACH, MIN_AVATAR_SHARE = 0.7, 0.002
# If more of the picture than this stays put, it is the camera that does.
MAX_SHARE = 0.4


@dataclass(frozen=True)
class Step:
    """Two frames a moment apart, and corners followed from one to the other."""

    before: Image
    after: Image
    points_before: Floats
    points_after: Floats


def find_bars(pictures: Sequence[Image]) -> tuple[int, int, int, int]:
    """The widths of a letterbox's bars at the left, top, right and bottom."""
    greys = np.stack([grey_of(picture) for picture in pictures])
    low, high = greys.min(axis=0), greys.max(axis=0)
    sides = ((low.T, high.T), (low, high), (low.T[::-1], high.T[::-1]), (low[::-1], high[::-1]))
    left, top, right, bottom = (_bar_width(*side) for side in sides)
    return left, top, right, bottom


def _bar_width(low: Image, high: Image) -> int:
    """Lines of one colour in every frame, captions aside, that end in a straight edge. A clear sky has no such edge."""
    colour = float(np.median(low[0]))
    plain = (low >= colour - BAR_TOLERANCE) & (high <= colour + BAR_TOLERANCE)
    unchanging = (high - low <= 2 * BAR_TOLERANCE).mean(axis=1)
    in_bar = (plain.mean(axis=1) >= 0.5) & (unchanging >= 0.8)
    width = int(np.argmin(in_bar))
    if width < MIN_BAR_PIXELS or width > 0.45 * len(low):
        return 0
    # The first line that is not plain mixes the bar with the picture.
    differs = np.maximum(high - colour, colour - low) > 3 * BAR_TOLERANCE
    return width + 1 if differs[width + 1].mean() - differs[width - 2].mean() >= 0.35 else 0


def find_overlays(pictures: Sequence[Image], steps: Sequence[Step]) -> Mask:
    """`pictures` are spread over the video. None of them has bars."""
    lasting, votes = _lasting(pictures), _votes(steps, pictures[0].shape[:2])
    found = np.zeros(lasting.shape, bool)
    for part in _parts(lasting > 0.6):
        # What a camera walks towards lasts too, but the scene's motion explains it as well as standing still does.
        if not votes.steps or votes.lead[part].mean() > MIN_LEAD:
            found |= part
    for part in _parts((votes.fixed >= max(MIN_VOTES, 0.3 * votes.steps)) & (votes.fixed > 1.5 * votes.carried)):
        # Distant scenery stays put for a moment too. An overlay also lasts, and an avatar stands low in the picture.
        if np.mean(lasting[part] > 0.3) > 0.2 or (
            part[int(AVATAR_REACH * len(part)) :].any() and part.mean() > MIN_AVATAR_SHARE
        ):
            found |= part
    specks = cv2.morphologyEx(found.view(np.uint8), cv2.MORPH_OPEN, _disc(1))
    joined = cv2.morphologyEx(specks, cv2.MORPH_CLOSE, _disc(6))
    # The inside of a key or an avatar may be too plain to show that it is fixed.
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(joined, outlines, -1, (1,), cv2.FILLED)
    mask: Mask = filled > 0
    return mask if mask.mean() <= MAX_SHARE else np.zeros_like(mask)


def _disc(radius: int) -> Image:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _detail(picture: Image) -> Floats:
    return band_passed(grey_of(picture), 0.7, 2)


def _lasting(pictures: Sequence[Image]) -> Floats:
    """How well each pixel's detail agrees across frames which otherwise have nothing in common."""
    details = np.stack([_detail(picture) for picture in pictures])
    # Each pixel gets an equal say, so that a bright overlay cannot make two frames look alike.
    signs = np.sign(details * (np.abs(details) > NOISE)).reshape(len(details), -1)
    signs /= np.linalg.norm(signs, axis=1, keepdims=True) + 1e-9
    unlike: list[int] = []
    for number, likeness in enumerate(signs @ signs.T):
        if (likeness[unlike] < 0.5).all():
            unlike.append(number)
    if len(unlike) < 2:
        return np.zeros(details.shape[1:])
    apart = max(len(unlike) // 2, 1)
    agreements = [
        correlation(details[a], details[b], WINDOW, NOISE) for a, b in zip(unlike, unlike[apart:], strict=False)
    ]
    # One or two pairs agree here and there by chance.
    agreement = np.median(agreements, axis=0).clip(0) ** max(MIN_VOTES + 1 - len(agreements), 1)
    # A horizon stays in place as the camera turns, but it has no corners.
    common = np.median(details[unlike], axis=0).astype(np.float32)
    larger, smaller = np.moveaxis(cv2.cornerEigenValsAndVecs(common, 7, 3)[..., :2], -1, 0)
    corners = (agreement > 0.45) & (smaller > 0.15 * larger)
    found: Floats = agreement * (cv2.dilate(cv2.erode(corners.view(np.uint8), _disc(1)), _disc(10)) > 0)
    return found


@dataclass(frozen=True)
class _Votes:
    """At each pixel, whether standing still or the scene's motion better explains the steps that have motion."""

    steps: int
    fixed: Floats  # the steps that standing still plainly won
    carried: Floats
    lead: Floats  # its mean lead in correlation


def _votes(steps: Sequence[Step], shape: tuple[int, ...]) -> _Votes:
    (fixed, carried, lead), count = np.zeros((3, *shape), np.float32), 0
    for step in steps:
        moved = np.hypot(*(step.points_after - step.points_before).T) >= MIN_FLOW_PIXELS
        if moved.sum() < max(0.4 * len(moved), 12):
            continue
        motion, _ = cv2.findHomography(step.points_before[moved], step.points_after[moved], cv2.USAC_DEFAULT, 3.0)
        if motion is None:
            continue
        before, after = _detail(step.before), _detail(step.after)
        # What leaves the picture in one direction of time stays inside it in the other.
        back = cv2.warpPerspective(after, motion, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        forward = cv2.warpPerspective(before, motion, shape[::-1])
        along = np.maximum(correlation(before, back, WINDOW, NOISE), correlation(after, forward, WINDOW, NOISE))
        still = correlation(before, after, WINDOW, NOISE)
        fixed += (still > 0.5) & (still > along + 0.3)
        carried += (along > 0.5) & (along > still + 0.3)
        lead += still - along
        count += 1
    return _Votes(count, blurred(fixed, 2), blurred(carried, 2), lead / max(count, 1))


def _parts(mask: Mask) -> Iterator[Mask]:
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return (labels == number for number in range(1, count))


class Scenery:
    """Which pixels of a frame are no overlay, and a way to paint over the rest."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self._hidden = mask, np.nonzero(~mask)
        hidden = np.array(self._hidden)
        self._sources = tuple(hidden)
        if hidden.size:
            _, labels = cv2.distanceTransformWithLabels(
                (~mask).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
            )
            nearest = np.array(np.nonzero(mask))[:, labels[self._hidden].astype(int) - 1]
            mirrored = np.clip(2 * nearest - hidden, 0, np.subtract(mask.shape, 1)[:, None])
            self._sources = tuple(np.where(mask[tuple(mirrored)], mirrored, nearest))

    def painted(self, picture: Image) -> Image:
        """With the scenery around each overlay mirrored into it. A plain patch would make any two frames more alike."""
        if not len(self._hidden[0]):
            return picture
        copy = picture.copy()
        copy[self._hidden] = picture[self._sources]
        return copy
