"""Settings come in groups. A suite or a metric declares the group that it reads, and a config holds them all."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass
from inspect import get_annotations
from typing import Annotated, Any, Literal, TypeAlias, get_type_hints

from msgspec import Meta

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.sample import DialectName, Laps

Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
# The shares of the frame to leave out at its left, top, right and bottom.
Crop: TypeAlias = tuple[Share, Share, Share, Share]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a rollout is read. Every other group is a subclass. A field with no default has one in default.yaml."""

    fps: Annotated[float, Meta(ge=0.01, le=1000)] | None
    fov: Annotated[float, Meta(ge=5, le=170)] | None
    pose_convention: Literal["c2w", "w2c"] | None
    trajectory_time: Literal["seconds", "frames"] | None
    dialect: DialectName | None
    laps: Laps | None
    command_convention: Literal["c2w", "w2c", "c2w_opengl", "w2c_opengl"] | None
    crop: Crop | None
    context_frames: Annotated[int, Meta(ge=0, le=200_000)]
    ignore_overlays: bool
    refuse_wrong_tracks: bool
    refuse_short_videos: bool
    estimate_intrinsics: bool
    estimators: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.crop and max(self.crop[0] + self.crop[2], self.crop[1] + self.crop[3]) > 0.9:
            raise ValueError(
                "crop gives the shares to leave out at the left, top, right and bottom, and leaves too little"
            )


# These describe one model's files. Models may differ in them and still be ranked together.
LOCAL_KEYS = ("fps", "fov", "pose_convention", "trajectory_time", "crop", "dialect", "laps", "command_convention")


def keys_of(group: type[Settings]) -> tuple[str, ...]:
    return tuple(one.name for one in fields(group))


def values_of(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in keys_of(type(settings))}


def combined(groups: Iterable[type[Settings]], file_keys: Iterable[str], **methods: Any) -> type[Settings]:
    """One class with the fields and checks of all the groups, and a further key for each file that may be named."""
    classes = dict.fromkeys(one for group in groups for one in reversed(group.__mro__) if issubclass(one, Settings))
    declared: dict[str, tuple[str, Any, Any]] = {}
    for group in classes:
        hints, own = get_type_hints(group, include_extras=True), get_annotations(group)
        for one in (one for one in fields(group) if one.name in own):
            if one.name in declared:
                raise UsageError(f"The setting '{one.name}' of {group.__module__} is declared elsewhere too.")
            declared[one.name] = (one.name, hints[one.name], copy(one))

    def check_each_group(self: Settings) -> None:
        # msgspec leaves a default on the class, and would then leave it out of what is stored and compared.
        vars(self).update(values_of(self))
        for check in filter(None, (vars(group).get("__post_init__") for group in classes)):
            check(self)

    listed = [*declared.values(), *((key, str | None, field(default=None)) for key in file_keys)]
    namespace = {"__post_init__": check_each_group, **methods}
    return make_dataclass("AllSettings", listed, bases=(Settings,), namespace=namespace, frozen=True, kw_only=True)
