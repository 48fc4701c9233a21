"""A sample: one thing that every model is asked to generate."""

import re
from typing import Annotated, Literal, TypeAlias, get_args

import msgspec

DEFAULT_SUITE = "memory_loop"
SEED_IN_NAME = re.compile(r"(?:^|[-_.])seed[-_=]?(\d{1,20})(?![^\W_])", re.IGNORECASE)
CLOUD_KEYS = ("observation_point_cloud_path", "revisit_point_cloud_path")

# The tools whose words for actions are known. readers/dialects has a module for each.
DialectName: TypeAlias = Literal["worldatlas", "hy-worldplay", "wbench", "worldmark", "mind", "realestate10k"]
DIALECT_NAMES: tuple[DialectName, ...] = get_args(DialectName)
Laps = Annotated[int, msgspec.Meta(ge=1, le=100)]


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """One row of a manifest."""

    sample_id: str
    suite: str = DEFAULT_SUITE
    loop: str | None = None
    style: str | None = None
    environment: str | None = None
    scene: str | None = None
    prediction_stem: str | None = None
    prompt_target: str | None = None
    prompt_source: str | None = None
    camera_path: tuple[str, ...] | None = None
    observation_point_cloud_path: str | None = None
    revisit_point_cloud_path: str | None = None
    duration_bucket: str | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] | None = None
    step: Annotated[int, msgspec.Meta(ge=0)] | None = None  # of training
    cluster: str | None = None  # shared by the seeds of one scene, where their ids do not show it
    dialect: DialectName | None = None  # of its action labels
    context_frames: Annotated[int, msgspec.Meta(ge=0, le=200_000)] | None = None  # in place of the setting
    laps: Laps | None = None  # how often its loop or camera path is run

    @property
    def stem(self) -> str:
        return self.prediction_stem or self.sample_id

    @property
    def cluster_name(self) -> str:
        return self.cluster or cluster_of(self.sample_id)


def cluster_of(sample_id: str) -> str:
    """The id without its seed. Seeds of one scene are not independent, so intervals and tests take them together."""
    return SEED_IN_NAME.sub("", sample_id) if "seed" in sample_id.lower() else sample_id


def dialect_spelling(name: str) -> str:
    return re.sub(r"[\s_]", "-", name.strip().lower())


def variant_name(name: str, seed: int | None = None, step: int | None = None) -> str:
    return name + ("" if seed is None else f"_seed{seed}") + ("" if step is None else f"_step{step}")


def sample_of(record: Sample) -> Sample:
    """The manifest row inside a record."""
    return Sample(**{key: getattr(record, key) for key in Sample.__struct_fields__})


def is_plain_name(name: str) -> bool:
    """Whether a name stays inside the folder it is joined to."""
    return name not in ("", ".", "..") and not re.search(r"[/\\\x00-\x1f\ud800-\udfff]", name)
