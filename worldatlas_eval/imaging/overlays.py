"""Finding what is fixed to the screen: bars around the picture, and keys, toolbars, watermarks and avatars on it."""

from collections.abc import Sequence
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
FILL_CELLS = 32
AVATAR_REACH = 0.7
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
    return width + 1 if plain[width - 2].mean() - plain[width + 1].mean() >= 0.4 else 0


def find_overlays(pictures: Sequence[Image], steps: Sequence[Step]) -> Mask:
    """`pictures` are spread over the video. None of them has bars."""
    lasting = _lasting(pictures)
    found = lasting > 0.6
    count, parts = cv2.connectedComponents(_resists_motion(steps, found.shape).view(np.uint8))
    for part in (parts == number for number in range(1, count)):
        # Distant scenery stays put for a moment too. An overlay also lasts, and an avatar stands low in the picture.
        if np.mean(lasting[part] > 0.3) > 0.2 or part[int(AVATAR_REACH * len(part)) :].any():
            found |= part
    specks = cv2.morphologyEx(found.view(np.uint8), cv2.MORPH_OPEN, _disc(1))
    joined = cv2.morphologyEx(specks, cv2.MORPH_CLOSE, _disc(6))
    # The inside of a key or an avatar may be too plain to show that it is fixed.
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(joined, outlines, -1, (1,), cv2.FILLED)
    mask: Mask = cv2.dilate(filled, _disc(2)) > 0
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


def _resists_motion(steps: Sequence[Step], shape: tuple[int, ...]) -> Mask:
    """Detail that standing still explains better than the scene's motion does, in most of the steps that can tell."""
    fixed, carried, moving = np.zeros(shape, np.float32), np.zeros(shape, np.float32), 0
    for step in steps:
        moved = np.hypot(*(step.points_after - step.points_before).T) >= MIN_FLOW_PIXELS
        if moved.sum() < max(0.4 * len(moved), 12):
            continue
        motion, _ = cv2.findHomography(step.points_before[moved], step.points_after[moved], cv2.USAC_DEFAULT, 3.0)
        if motion is None:
            continue
        before, after = _detail(step.before), _detail(step.after)
        back = cv2.warpPerspective(after, motion, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        still, along = (correlation(before, other, WINDOW, NOISE) for other in (after, back))
        fixed += (still > 0.5) & (still > along + 0.3)
        carried += (along > 0.5) & (along > still + 0.3)
        moving += 1
    fixed, carried = blurred(fixed, 2), blurred(carried, 2)
    found: Mask = (fixed >= max(MIN_VOTES, 0.3 * moving)) & (fixed > 1.5 * carried)
    return found


def painted_over(picture: Image, scenery: Mask) -> Image:
    """The picture with everything but its scenery smoothly filled in from around it, so that it adds no detail."""
    if scenery.all():
        return picture
    small = (FILL_CELLS, FILL_CELLS)
    share = cv2.resize(scenery.astype(np.float32), small, interpolation=cv2.INTER_AREA)[..., None]
    colours = cv2.resize(cv2.copyTo(picture, scenery.view(np.uint8)), small, interpolation=cv2.INTER_AREA) / (
        share + 1e-6
    )
    fill = cv2.inpaint(colours.clip(0, 255).astype(np.uint8), (share < 0.5).view(np.uint8), 2, cv2.INPAINT_TELEA)
    return cv2.copyTo(picture, scenery.view(np.uint8), cv2.resize(fill, picture.shape[1::-1]))
