"""Comparing frames of one video. Each frame is decoded, embedded and described once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.imaging import appearance, matching, ssim
from worldatlas_eval.readers.video import Frame, Video
from worldatlas_eval.rollout.resources import Services

# Two frame numbers, the earlier first.
Comparison: TypeAlias = tuple[int, int]
# SIFT's pyramid: 11 float32 layers at twice the width and height, and a third more for the smaller octaves.
SIFT_BYTES_PER_PIXEL = 11 * 4 * 4 * 4 // 3


class View(NamedTuple):
    """A frame at the size of the earlier frame that it is compared with."""

    number: int
    size: tuple[int, int]


class Matches(NamedTuple):
    first_points: Floats
    revisit_points: Floats
    first_keypoints: int


class Pictures:
    def __init__(self, video: Video, settings: Settings, services: Services) -> None:
        self._video, self._settings, self._services = video, settings, services
        self._expected: set[int] = set()
        self._to_embed: list[Comparison] = []
        self._frames: dict[int, Frame] = {}
        self._embeddings: dict[View, tuple[Callable[[], list[Floats]], int]] = {}
        self._ssim: dict[Comparison, float] = {}

    def expect(self, comparisons: Sequence[Comparison], embed: bool = False) -> None:
        """Announces frames that will be asked for, so that one pass over the video gets them all."""
        self._expected.update(number for comparison in comparisons for number in comparison)
        self._to_embed += comparisons if embed else []

    def views(self, comparisons: Sequence[Comparison]) -> list[tuple[View, View]]:
        self.expect(comparisons)
        self._frames |= self._video.read(self._expected - self._frames.keys())
        if self._to_embed:
            # The network then works while this process goes on to other metrics.
            embed, self._to_embed = self._to_embed, []
            self._start_embedding(_distinct(self.views(embed)))
        return [(View(a, self._frames[a].size), View(b, self._frames[a].size)) for a, b in comparisons]

    def rgb(self, view: View) -> Image:
        return appearance.resized(self._frames[view.number].rgb(), view.size)

    def dino_similarity(self, comparisons: Sequence[Comparison]) -> list[float]:
        self.expect(comparisons, embed=True)
        return [appearance.dino_similarity(*map(self._embedding, pair)) for pair in self.views(comparisons)]

    def ssim(self, comparisons: Sequence[Comparison]) -> list[float]:
        missing = [comparison for comparison in comparisons if comparison not in self._ssim]
        pairs = self.views(missing)
        if pairs and self._services.offloads("ssim"):
            means = self._services.start("ssim", [(self.rgb(a), self.rgb(b)) for a, b in pairs])()
        else:
            means = list(self.map(lambda pair: ssim.mean_ssim(*map(self.rgb, pair)), pairs))
        self._ssim.update(zip(missing, map(appearance.clamp, means), strict=True))
        return [self._ssim[comparison] for comparison in comparisons]

    def lab_shifts(self, comparisons: Sequence[Comparison]) -> list[Floats]:
        """The change in mean (L, a, b)."""
        mean = cache(lambda view: appearance.mean_lab(self.rgb(view)))
        return [mean(b) - mean(a) for a, b in self.views(comparisons)]

    def gram_distances(self, comparisons: Sequence[Comparison]) -> list[float]:
        pairs = self.views(comparisons)
        views = _distinct(pairs)
        items = [(self.rgb(view), self._settings.texture_size) for view in views]
        grams = dict(zip(views, self._services.start("vgg", items, self._settings.texture_weights)(), strict=True))
        for view, gram in grams.items():
            self._require_features(gram, view, "VGG19")
        return [float(np.sum((grams[a] - grams[b]).astype(np.float64) ** 2)) for a, b in pairs]

    def sift_matches(self, comparisons: Sequence[Comparison]) -> list[Matches]:
        pairs = self.views(comparisons)
        uses = Counter(view for pair in pairs for view in pair)
        views = list(uses)
        found = self.map(lambda view: matching.sift_features(self.rgb(view)), views, SIFT_BYTES_PER_PIXEL)
        features: dict[View, matching.Features] = {}
        matches: list[Matches] = []
        for view, described in zip(views, found, strict=True):
            features[view] = described
            # Each pair is matched as soon as it can be, so that few descriptors are held at once.
            while len(matches) < len(pairs) and features.keys() >= set(pair := pairs[len(matches)]):
                matches.append(self._match(features[pair[0]], features[pair[1]]))
                uses.subtract(pair)
                features = {view: kept for view, kept in features.items() if uses[view]}
        return matches

    def map(self, function: Callable[[Any], Any], items: Sequence[Any], bytes_per_pixel: int = 0) -> Iterator[Any]:
        pixels = max((frame.size[0] * frame.size[1] for frame in self._frames.values()), default=0)
        return self._services.map(function, items, bytes_per_pixel * pixels)

    def _match(self, first: matching.Features, revisit: matching.Features) -> Matches:
        descriptors = first.descriptors, revisit.descriptors
        if min(map(len, descriptors)) < 2:
            neighbours = np.zeros((0, 3))
        elif self._services.offloads("two_nearest"):
            neighbours = self._services.start("two_nearest", [descriptors])()[0]
        else:
            neighbours = matching.two_nearest(*descriptors)
        return Matches(*matching.good_matches(first.points, revisit.points, neighbours), len(first.points))

    def _start_embedding(self, views: list[View]) -> None:
        if views := [view for view in views if view not in self._embeddings]:
            crops = list(self.map(lambda view: appearance.dino_crop(self.rgb(view)), views))
            result = cache(self._services.start("dino", crops, self._settings.dino_weights))
            self._embeddings |= {view: (result, place) for place, view in enumerate(views)}

    def _embedding(self, view: View) -> Floats:
        result, place = self._embeddings[view]
        embedding = result()[place]
        self._require_features(embedding, view, "DINOv2")
        return embedding

    def _require_features(self, features: Floats, view: View, network: str) -> None:
        if not (np.isfinite(features).all() and features.any()):
            raise NotApplicable(
                "backend_failed",
                f"{self._video.path}: {network} gave all-zero or non-finite features for frame {view.number}. "
                "Check its weights file.",
            )


def _distinct(pairs: Iterable[tuple[View, View]]) -> list[View]:
    return sorted({view for pair in pairs for view in pair})
