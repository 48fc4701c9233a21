"""A cached property that also remembers why there is no value."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from worldatlas_eval.core.errors import NotApplicable

Value = TypeVar("Value")


class once(Generic[Value]):
    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._slot = compute, f"_once_{compute.__name__}"
        self.__doc__ = compute.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        if self._slot not in vars(owner):
            try:
                vars(owner)[self._slot] = self._compute(owner)
            except NotApplicable as error:
                vars(owner)[self._slot] = error
        outcome: Value | NotApplicable = vars(owner)[self._slot]
        if isinstance(outcome, NotApplicable):
            raise outcome
        return outcome
