"""Comparing frames of one video at full size. Each frame is decoded, embedded and described once."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple, TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Image, Mask
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import all_networks, register
from worldatlas_eval.imaging import appearance, matching
from worldatlas_eval.imaging.levelling import grey_of
from worldatlas_eval.imaging.overlays import Scenery
from worldatlas_eval.inputs.screen import SCREEN, Screen
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.readers.frames import Frame
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.frame_pass import KeptFrames
from worldatlas_eval.rollout.memo import Memo

# Two frame numbers, the earlier first.
Comparison: TypeAlias = tuple[int, int]


class View(NamedTuple):
    """A frame at the size of the earlier frame that it is compared with."""

    number: int
    size: tuple[int, int]


class Matches(NamedTuple):
    first_points: Floats
    revisit_points: Floats
    first_keypoints: int


class Pictures:
    def __init__(self, rollout: RolloutAnalysis) -> None:
        self._reader, self._pass, self._resources = rollout, rollout[FRAME_PASS], rollout.resources
        self._requests: dict[frozenset[int], KeptFrames] = {}
        self._frames: dict[int, Frame] = {}
        self._features: dict[str, dict[View, Array]] = defaultdict(dict)
        self._embedding: dict[str, threading.Lock] = {}
        self._ssim, self._masks = Memo(), Memo()

    def for_reader(self, reader: RolloutAnalysis) -> "Pictures":
        """The same frames and features, with networks as this reader declared them."""
        own = copy(self)
        own._reader = reader
        return own

    @property
    def _screen(self) -> Screen:
        return self._reader[SCREEN]

    def expect(self, comparisons: Sequence[Comparison]) -> KeptFrames:
        """Announces frames that will be asked for, so that one pass over the video gets them all."""
        numbers = frozenset(number for comparison in comparisons for number in comparison)
        self._pass.announce(request := self._requests.setdefault(numbers, KeptFrames(numbers)))
        return request

    def views(self, comparisons: Sequence[Comparison]) -> list[tuple[View, View]]:
        numbers = {number for comparison in comparisons for number in comparison}
        covering = [announced for announced in list(self._requests) if numbers <= announced]
        request = self._requests[min(covering, key=len)] if covering else self.expect(comparisons)
        self._pass.feed(request)
        _ = self._screen  # found now, because finding it needs the threads that are about to ask for it
        self._frames.update(frames := request.frames)
        return [(View(a, frames[a].size), View(b, frames[a].size)) for a, b in comparisons]

    def rgb(self, view: View) -> Image:
        return appearance.resized(self._frames[view.number].rgb(), view.size)

    def small(self, view: View, size: tuple[int, int]) -> Image:
        return self._frames[view.number].small(size)

    def scenery(self, view: View) -> Image:
        """The frame without its bars, and with its overlays painted over."""
        picture = self.rgb(view)[self._screen.window(view.size)]
        return picture if self._screen.overlay is None else self._inside(view).painted(picture)

    def _mask(self, view: View) -> Mask | None:
        """Which pixels of `scenery` are real, if not all are."""
        return None if self._screen.overlay is None else self._inside(view).mask

    def _inside(self, view: View) -> Scenery:
        return self._masks.get(view.size, lambda: self._screen.inside(view.size))

    def features(self, network: str, comparisons: Sequence[Comparison]) -> list[tuple[Array, Array]]:
        """What the network makes of each comparison's two frames."""
        self._reader.require_network(network)
        pairs, found = self.views(comparisons), all_networks()[network]
        with self._embedding.setdefault(network, threading.Lock()):
            known = self._features[network]
            missing = [view for view in _distinct(pairs) if view not in known]
            known.update(zip(missing, self._reader.features(network, self.scenery, missing), strict=True))
        for view in _distinct(pairs):
            if not (np.isfinite(known[view]).all() and np.any(known[view])):
                message = f"{found.title} gave all-zero or non-finite features for frame {view.number}"
                raise NotApplicable("backend_failed", f"{self._reader[VIDEO].path}: {message}. Check its weights file.")
        return [(known[a], known[b]) for a, b in pairs]

    def dino_similarity(self, comparisons: Sequence[Comparison]) -> list[float]:
        return [appearance.cosine_similarity(*pair) for pair in self.features("dino", comparisons)]

    def ssim(self, comparisons: Sequence[Comparison]) -> list[float]:
        def mean(pair: tuple[View, View]) -> float:
            found, mask = self._resources.ssim_map(*map(self.scenery, pair)), self._mask(pair[0])
            return appearance.clamp((found if mask is None else found[mask]).mean(dtype=np.float64))

        return self._resources.map(lambda pair: self._ssim.get(pair, lambda: mean(pair)), self.views(comparisons))

    def mean_squared_error(self, comparison: Comparison) -> float:
        ((first, revisit),) = self.views([comparison])
        return appearance.mean_squared_error(self.scenery(first), self.scenery(revisit), self._mask(first))

    def lab_shifts(self, comparisons: Sequence[Comparison]) -> list[Floats]:
        """The change in mean (L, a, b)."""
        views = _distinct(pairs := self.views(comparisons))
        means = dict(
            zip(
                views,
                self._resources.map(lambda view: appearance.mean_lab(self.scenery(view)), views),
                strict=True,
            )
        )
        return [means[b] - means[a] for a, b in pairs]

    def sift_matches(
        self, comparisons: Sequence[Comparison], longest_side: int | None = None, most: int = 0
    ) -> list[Matches]:
        """In the pixels of the whole frame. `longest_side` and `most` limit the frames and their features."""

        def described(view: View) -> matching.Features:
            rows, columns = self._screen.window(view.size)
            found = matching.sift_features(grey_of(self.scenery(view)), self._mask(view), longest_side, most)
            return matching.Features(found.points + np.array([columns.start, rows.start]), found.descriptors)

        views = _distinct(pairs := self.views(comparisons))
        features = dict(zip(views, self._resources.map(described, views), strict=True))

        def match(pair: tuple[View, View]) -> Matches:
            first, revisit = (features[view] for view in pair)
            return Matches(*matching.good_matches(first, revisit, self._resources.two_nearest), len(first.points))

        return self._resources.map(match, pairs)


def _distinct(pairs: Iterable[tuple[View, View]]) -> list[View]:
    return sorted({view for pair in pairs for view in pair})


PICTURES = register(
    Input(name="pictures", word="video", make=Pictures, needs=(FRAME_PASS, SCREEN), hand_over=Pictures.for_reader)
)
