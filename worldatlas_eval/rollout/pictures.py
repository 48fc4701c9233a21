"""Comparing frames of one video at full size. Each frame is decoded, embedded and described once."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Image
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.registry import all_networks
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.imaging import appearance, matching
from worldatlas_eval.readers.frames import Frame
from worldatlas_eval.rollout.frame_pass import FramePass, KeptFrames
from worldatlas_eval.rollout.once import Memo
from worldatlas_eval.rollout.resources import Resources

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
    def __init__(self, frame_pass: FramePass, name: Path, settings: Settings, resources: Resources) -> None:
        self._pass, self._name, self._settings, self._resources = frame_pass, name, settings, resources
        self._requests: dict[frozenset[int], KeptFrames] = {}
        self._frames: dict[int, Frame] = {}
        self._features: dict[str, dict[View, Array]] = defaultdict(dict)
        self._embedding: dict[str, threading.Lock] = {}
        self._ssim = Memo()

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
        self._frames.update(frames := request.frames)
        return [(View(a, frames[a].size), View(b, frames[a].size)) for a, b in comparisons]

    def rgb(self, view: View) -> Image:
        return appearance.resized(self._frames[view.number].rgb(), view.size)

    def features(self, network: str, comparisons: Sequence[Comparison]) -> list[tuple[Array, Array]]:
        """What the network makes of each comparison's two frames."""
        pairs, found = self.views(comparisons), all_networks()[network]
        with self._embedding.setdefault(network, threading.Lock()):
            known = self._features[network]
            missing = [view for view in _distinct(pairs) if view not in known]
            known.update(zip(missing, self._resources.features(found, self._settings, self.rgb, missing), strict=True))
        for view in _distinct(pairs):
            if not (np.isfinite(known[view]).all() and np.any(known[view])):
                message = f"{found.title} gave all-zero or non-finite features for frame {view.number}"
                raise NotApplicable("backend_failed", f"{self._name}: {message}. Check its weights file.")
        return [(known[a], known[b]) for a, b in pairs]

    def dino_similarity(self, comparisons: Sequence[Comparison]) -> list[float]:
        return [appearance.cosine_similarity(*pair) for pair in self.features("dino", comparisons)]

    def ssim(self, comparisons: Sequence[Comparison]) -> list[float]:
        def mean(pair: tuple[View, View]) -> float:
            return appearance.clamp(self._resources.ssim_map(*map(self.rgb, pair)).mean(dtype=np.float64))

        return self._resources.map(lambda pair: self._ssim.get(pair, lambda: mean(pair)), self.views(comparisons))

    def lab_shifts(self, comparisons: Sequence[Comparison]) -> list[Floats]:
        """The change in mean (L, a, b)."""
        views = _distinct(pairs := self.views(comparisons))
        means = dict(
            zip(views, self._resources.map(lambda view: appearance.mean_lab(self.rgb(view)), views), strict=True)
        )
        return [means[b] - means[a] for a, b in pairs]

    def sift_matches(self, comparisons: Sequence[Comparison]) -> list[Matches]:
        views = _distinct(pairs := self.views(comparisons))
        found = self._resources.map(lambda view: matching.sift_features(self.rgb(view)), views)
        features = dict(zip(views, found, strict=True))

        def match(pair: tuple[View, View]) -> Matches:
            first, revisit = (features[view] for view in pair)
            return Matches(*matching.good_matches(first, revisit, self._resources.two_nearest), len(first.points))

        return self._resources.map(match, pairs)


def _distinct(pairs: Iterable[tuple[View, View]]) -> list[View]:
    return sorted({view for pair in pairs for view in pair})
