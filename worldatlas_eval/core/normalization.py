"""From a raw score to one in [0, 1] where higher is better."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from worldatlas_eval.core.settings import Positive

Finite = Annotated[float, Meta(ge=-1e12, le=1e12)]


class Normalization(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Linear between `lower` and `upper`, or 1 / (1 + error / `error_ref`)."""

    lower: Finite | None = None
    upper: Finite | None = None
    higher_is_better: bool = True
    error_ref: Positive | None = None
    error_from: Literal["raw", "complement", "one_plus_inverse"] | None = None

    def __post_init__(self) -> None:
        if self.error_ref is not None and (self.lower is not None or self.upper is not None):
            raise ValueError("give either lower and upper, or error_ref, not both")
        if self.error_ref is None and self.error_from is not None:
            raise ValueError("error_from needs error_ref")
        lower, upper = self._range
        if upper <= lower:
            raise ValueError("upper must be above lower")

    @property
    def _range(self) -> tuple[float, float]:
        return self.lower or 0.0, 1.0 if self.upper is None else self.upper

    @property
    def _error_from(self) -> str:
        return self.error_from or ("complement" if self.higher_is_better else "raw")

    def spelled_out(self) -> dict[str, object]:
        """The rule with its defaults filled in, so that equal rules compare equal."""
        if self.error_ref is not None:
            return {"error_ref": self.error_ref, "error_from": self._error_from}
        return {"lower": self._range[0], "upper": self._range[1], "higher_is_better": self.higher_is_better}

    def apply(self, raw: float) -> float:
        if self.error_ref is None:
            lower, upper = self._range
            share = min(max((raw - lower) / (upper - lower), 0.0), 1.0)
            return share if self.higher_is_better else 1 - share
        if self._error_from == "one_plus_inverse":
            if raw <= 0:
                return 0.0
            error = (1 - raw) / raw
        else:
            error = raw if self._error_from == "raw" else 1 - raw
        return 1 / (1 + max(error, 0.0) / self.error_ref)
