"""What the report asks a worker to draw, and what it gets back."""

from msgspec import Struct, field

from worldatlas_eval.core.manifest import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.readers.sidecars import RolloutFiles


class Order(Struct, frozen=True):
    files: RolloutFiles
    sample: Sample
    settings: Settings
    video_sha256: str | None
    pairs: dict[int, tuple[int, int]]  # frame numbers, by the pair's place among the scored pairs
    scene_f1: float | None  # the stored score, if there are clouds to draw
    ply: bool


class Drawing(Struct):
    files: dict[str, bytes] = field(default_factory=dict)
    problem: str | None = None  # why something is missing
