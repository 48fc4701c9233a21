"""Computing a value once, however many threads ask for it. A NotApplicable is remembered like a value."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from worldatlas_eval.core.errors import NotApplicable

Value = TypeVar("Value")


class Memo:
    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._outcomes: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = compute()
                except NotApplicable as error:
                    self._outcomes[key] = error
        outcome: Value | NotApplicable = self._outcomes[key]
        if isinstance(outcome, NotApplicable):
            raise outcome
        return outcome


class once(Generic[Value]):
    """A property that is computed once."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        memo: Memo = vars(owner).setdefault("_once", Memo())
        return memo.get(self, lambda: self._compute(owner))
