"""Bringing a first visit into a revisit's view, and judging how much of what both saw is the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Mask
from worldatlas_eval.imaging import matching
from worldatlas_eval.imaging.levelling import band_passed, blurred, grey_of, levelled
from worldatlas_eval.imaging.overlays import Scenery

# Lengths are in pixels of a frame this long.
LONG_SIDE = 320
FEATURES = 500
MATCH_PIXELS = 4.0
MIN_MATCHES = 8
MAX_ZOOM = 1.6
# The flow takes out parallax and warping. It is too stiff to redraw an object, and too short to follow one far.
FLOW_SIGMA = 4.0
MAX_FLOW_PIXELS = 20.0
MARGIN_PIXELS = 3
# Resampling, video coding and motion blur change finer detail, and light changes coarser.
DETAIL_SIGMAS = (1.2, 4.0)
WINDOW_SIGMA, EDGE_WINDOW_SIGMA, COLOUR_SIGMA = 6.0, 2.5, 4.0
EDGE_REACH = 19
# Correlations up to the first arise by chance, and those from the second on are one thing seen twice.
SAME_CORRELATION = (0.45, 0.8)
# The same for a window that holds less detail, and so correlates more by chance.
SAME_CORRELATION_OF_LESS = (0.6, 0.9)
# In CIELAB's a and b, after the change of light has been taken out.
SAME_COLOUR = (12.0, 22.0)
MIN_CONTRAST, MAX_STRETCH = 30.0, 12.0
SHARP_DETAIL_PIXELS = 1.8  # the detail of a sharp picture, over its slope
MAX_COARSENESS = 3.0  # a blank picture has no slope at all
# Detail counts from about this many grey levels, or this share of the picture's own, whichever is more.
MIN_DETAIL, MIN_DETAIL_SHARE = 0.5, 0.3
MIN_DETAILED = 0.02  # the share of a picture that must have detail for it to score in full
NOTHING_TO_GAIN = 0.99  # from this score on, no better alignment is looked for

Found = TypeVar("Found")


class Visit:
    """One small frame, and which of its pixels show scenery."""

    def __init__(self, picture: Image, scenery: Scenery) -> None:
        self._picture, self._scenery, self.scenery = picture, scenery, scenery.mask
        self._features: matching.Features | None = None

    @property
    def picture(self) -> Image:
        return self._scenery.painted(self._picture)

    @property
    def features(self) -> matching.Features:
        if self._features is None:
            self._features = matching.sift_features(
                levelled(grey_of(self.picture)), comparable_part(self.scenery), most=FEATURES
            )
        return self._features


@dataclass(frozen=True)
class Match:
    homography: Floats  # from the revisit's pixels to the first visit's
    first_points: Floats  # the features that agree with it
    revisit_points: Floats


@dataclass(frozen=True)
class Likeness:
    same: Floats  # for each pixel of the revisit, from 0 to 1
    weight: Floats  # how much there is to see there
    comparable: Mask

    def score(self, within: Floats | float = 1.0) -> float | None:
        """The share that is the same, with pixels weighted by `within`. It is 0 if both pictures are blank there."""
        counted = self.comparable * within
        if not (area := counted.sum(dtype=np.float64)):
            return None
        weights = self.weight * counted
        return float(
            (self.same * weights).sum(dtype=np.float64) / max(weights.sum(dtype=np.float64), MIN_DETAILED * area)
        )


def match_visits(first: Visit, revisit: Visit) -> Match | None:
    """The homography that most SIFT matches agree on, if it is one that a camera could give."""
    here, there = matching.good_matches(revisit.features, first.features, ratio=0.8)
    if len(here) < MIN_MATCHES:
        return None
    homography, marks = cv2.findHomography(here, there, cv2.USAC_DEFAULT, MATCH_PIXELS, maxIters=500)
    if homography is None or len(np.unique(np.rint(there[agree := marks.ravel() > 0]), axis=0)) < MIN_MATCHES:
        return None
    centre = here[agree].mean(axis=0)
    corners = cv2.perspectiveTransform((centre + np.array([[0, 0], [1, 0], [0, 1]]))[None], homography)[0]
    stretches = np.linalg.svd(jacobian := corners[1:] - corners[0], compute_uv=False)
    if np.linalg.det(jacobian) <= 0 or np.abs(np.log(stretches)).max() > np.log(MAX_ZOOM) * 1.5:
        return None
    return Match(homography * np.sign(homography[2] @ (*centre, 1)), there[agree], here[agree])


def compare_visits(first: Visit, revisit: Visit, homography: Floats) -> Likeness:
    """`homography` takes the revisit's pixels roughly to the first visit's."""
    target, source = revisit.picture, first.picture
    pixels = np.dstack(list(np.indices(target.shape[:2], np.float32)[::-1]))

    def fetched(at: Floats) -> tuple[Image, Mask]:
        points = cv2.transform(at, homography.astype(np.float32))
        where = points[..., :2] / np.maximum(points[..., 2:], 1e-6)
        where = where.clip(-1e4, 1e4)
        seen = cv2.remap(first.scenery.view(np.uint8), where, None, cv2.INTER_NEAREST) > 0
        picture = cv2.remap(source, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return picture, seen & (points[..., 2] > 1e-6) & revisit.scenery

    rough, seen = fetched(pixels)
    # A window of a blurred picture holds less, and matches more by chance, so it is widened to make up for that.
    widening = max(min(_coarseness(picture, comparable_part(seen)) for picture in (target, rough)), 1) ** 3
    aligned, seen = fetched(pixels + _stiff_flow(target, rough, seen, widening))
    comparable = comparable_part(seen)
    if not comparable.any():
        return Likeness(np.zeros(seen.shape), np.zeros(seen.shape), comparable)
    structure, energy = _same_structure(target, aligned, seen, comparable, widening)
    floor = max(MIN_DETAIL**2, MIN_DETAIL_SHARE**2 * float(energy[comparable].mean()))
    detail = energy**2 / (energy**2 + floor**2)
    surely_same = cv2.erode(structure, np.ones((9, 9), np.uint8)) ** 4 * detail
    colour = _same_colour(target, aligned, seen, comparable * (surely_same + 0.002), widening)
    # Two plain patches are no evidence of memory, but a change of colour between them is evidence against it.
    return Likeness(structure * colour, np.maximum(detail, 1 - colour), comparable)


def best_of(
    expected: Found,
    matched: Callable[[], Found | None],
    merit: Callable[[Found], float],
    enough: float = NOTHING_TO_GAIN,
) -> Found:
    """A comparison under the expected alignment or, if that has more merit, under one from matched features."""
    other = matched() if merit(expected) < enough else None
    return other if other is not None and merit(other) > merit(expected) else expected


def best_likeness(
    first: Visit,
    revisit: Visit,
    homography: Floats,
    merit: Callable[[Likeness], float] = lambda likeness: likeness.score() or 0.0,
    is_plausible: Callable[[Match], bool] = lambda match: True,
) -> tuple[Likeness, bool]:
    """`best_of` for two visits, and whether matched features gave it."""
    expected = compare_visits(first, revisit, homography)

    def matched() -> Likeness | None:
        match = match_visits(first, revisit)
        return compare_visits(first, revisit, match.homography) if match and is_plausible(match) else None

    best = best_of(expected, matched, merit)
    return best, best is not expected


def chance_score(visit: Visit) -> float:
    """What a frame scores against other parts of itself. Stripes, horizons and blur make anything look remembered."""
    aside = np.array([[1, 0, visit.scenery.shape[1] / 4], [0, 1, 0], [0, 0, 1]])
    return compare_visits(visit, visit, aside).score() or 0.0


def comparable_part(mask: Mask) -> Mask:
    """The mask without its rim, where filters take in what lies outside."""
    found: Mask = cv2.erode(mask.view(np.uint8), np.ones((2 * MARGIN_PIXELS + 1,) * 2, np.uint8)) > 0
    return found


def _ramp(values: Floats, ends: tuple[float, float]) -> Floats:
    return np.clip((values - ends[0]) / (ends[1] - ends[0]), 0, 1)


def _stiff_flow(target: Image, rough: Image, seen: Mask, widening: float) -> Floats:
    one, other = (np.where(seen, levelled(grey_of(picture)), np.uint8(128)) for picture in (target, rough))
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    finder.setVariationalRefinementIterations(2)
    flow = blurred(finder.calc(one, other, np.zeros(0)), FLOW_SIGMA * widening)
    limited: Floats = flow * np.minimum(MAX_FLOW_PIXELS / (cv2.magnitude(*cv2.split(flow)) + 1e-6), 1)[..., None]
    return limited


def _within(plane: Image, mask: Floats, sigma: float) -> Floats:
    """A blur that takes in nothing from outside the mask."""
    found: Floats = blurred(plane * mask, sigma) / (blurred(mask, sigma) + 1e-4)
    return found


def _same_structure(
    target: Image, aligned: Image, seen: Mask, comparable: Mask, widening: float
) -> tuple[Floats, Floats]:
    """How well the detail around each pixel agrees, and its energy in whichever picture has more."""
    details = _details(target, aligned, seen)
    correlation, energy = _correlation(*details, WINDOW_SIGMA, widening)
    # Grass and leaves change with the least change of viewpoint, so pictures of half the size are compared too.
    halved = _details(cv2.pyrDown(target), cv2.pyrDown(aligned), comparable[::2, ::2])
    coarse = cv2.resize(
        _ramp(_correlation(*halved, WINDOW_SIGMA, widening)[0], SAME_CORRELATION_OF_LESS), seen.shape[::-1]
    )
    same = np.maximum(_ramp(correlation, SAME_CORRELATION), coarse)
    # A window that straddles the edge of a change fails as a whole. Beside what is the same, a smaller one decides.
    beside = cv2.dilate(same, np.ones((EDGE_REACH, EDGE_REACH), np.uint8))
    return np.maximum(
        same, beside * _ramp(_correlation(*details, EDGE_WINDOW_SIGMA, widening)[0], SAME_CORRELATION_OF_LESS)
    ), energy


def _details(target: Image, aligned: Image, seen: Mask) -> tuple[Floats, Floats]:
    mask = seen.astype(np.float32)
    one, other = (
        (_within(grey, mask, DETAIL_SIGMAS[0]) - _within(grey, mask, DETAIL_SIGMAS[1])) * mask
        for grey in (grey_of(picture).astype(np.float32) for picture in (target, aligned))
    )
    return one, other


def _correlation(one: Floats, other: Floats, sigma: float, widening: float) -> tuple[Floats, Floats]:
    """Around each pixel, with the energy there of whichever plane has more."""
    shared, first, second = (blurred(plane, sigma * widening) for plane in (one * other, one * one, other * other))
    # Blur also hides small changes, so what is left of a difference counts for more.
    return 1 - widening * (1 - shared / np.sqrt(np.maximum(first * second, 1e-6))), np.maximum(first, second)


def _same_colour(target: Image, aligned: Image, seen: Mask, weights: Floats, widening: float) -> Floats:
    """Under whichever change of light makes most of the weighted pixels agree."""
    mask = seen.astype(np.float32)
    small = [
        (blurred(picture * mask[..., None], COLOUR_SIGMA) / (blurred(mask, COLOUR_SIGMA)[..., None] + 1e-4))[::2, ::2]
        for picture in (target, aligned)
    ]
    chosen = weights[::2, ::2] + 1e-9
    # A faint video must not hide its changes of colour.
    middle, contrast = small[0][seen[::2, ::2]].mean(), grey_of(target)[seen].std()
    stretch = np.clip(MIN_CONTRAST / (contrast + 1e-6), 1, MAX_STRETCH)

    def chroma(picture: Floats) -> Floats:
        levels = np.clip((picture - middle) * stretch + max(middle, min(middle * stretch, 110)), 0, 255).astype(
            np.uint8
        )
        return np.asarray(cv2.cvtColor(levels, cv2.COLOR_RGB2LAB)[..., 1:], np.float32)

    wanted = chroma(small[0])
    shifts = (
        wanted - chroma(small[1] * gain + offset) for gain, offset in _changes_of_light(small[1], small[0], chosen)
    )
    sameness = [1 - _ramp(widening * np.hypot(shift[..., 0], shift[..., 1]), SAME_COLOUR) for shift in shifts]
    best = max(sameness, key=lambda same: float((same * chosen).sum()))
    return np.asarray(cv2.resize(best, seen.shape[::-1]), np.float32)


def _changes_of_light(picture: Floats, target: Floats, weights: Floats) -> list[tuple[Floats, Floats]]:
    """A gain and an offset for each channel: none, the median gain, and those that match the quantiles."""

    def quantiles(values: Floats, *shares: float) -> Floats:
        rows, chosen = values[::3, ::3].reshape(-1, 3), weights[::3, ::3].ravel()
        order = np.argsort(rows, axis=0)
        below = np.cumsum(chosen[order], axis=0, dtype=np.float64)
        places = (below[..., None] < below[-1, :, None] * shares).sum(axis=0).T
        return np.asarray(np.take_along_axis(np.take_along_axis(rows, order, 0), places, 0), np.float32)

    (low, middle, high), (to_low, to_middle, to_high) = (quantiles(one, 0.15, 0.5, 0.85) for one in (picture, target))
    gain, nothing = np.clip((to_high - to_low + 10) / (high - low + 10), 1 / 3, 3), np.zeros(3, np.float32)
    median_gain = quantiles((target + 2) / (picture + 2), 0.5)[0]
    return [(nothing + 1, nothing), (median_gain, nothing), (gain, to_middle - gain * middle)]


def _coarseness(picture: Image, counted: Mask) -> float:
    """How many times coarser the picture's detail is than a sharp picture's."""
    detail = band_passed(grey_of(picture), *DETAIL_SIGMAS)
    slopes = np.abs(cv2.Sobel(detail, -1, 1, 0, scale=1 / 8)) + np.abs(cv2.Sobel(detail, -1, 0, 1, scale=1 / 8))
    return min(
        float(np.abs(detail[counted]).sum() / (slopes[counted].sum() + 1e-6)) / SHARP_DETAIL_PIXELS, MAX_COARSENESS
    )
