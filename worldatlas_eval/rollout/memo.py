"""Computing a value once, however many threads ask for it. A NotApplicable is remembered like a value."""

import threading
from collections.abc import Callable, Hashable
from copy import copy
from typing import Any, TypeVar

from worldatlas_eval.core.errors import NotApplicable

Value = TypeVar("Value")


class Memo:
    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._outcomes: dict[Hashable, Any] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._outcomes

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        # Errors are kept and raised as copies. A traceback holds on to every frame of video that its callers had.
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = compute()
                except NotApplicable as error:
                    self._outcomes[key] = NotApplicable(error.code, error.message, error.details)
        outcome: Value | NotApplicable = self._outcomes[key]
        if isinstance(outcome, NotApplicable):
            raise copy(outcome)
        return outcome
