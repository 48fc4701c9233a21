"""Printing. Users' text is never read as markup, and never carries control codes to the terminal."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from worldatlas_eval.core.progress import Progress

PLAIN_PROGRESS_SECONDS = 10
# A log has no right edge, so nothing in it is folded.
LOG_WIDTH = 400
LONGEST_UNFOLDED = 20
_TEXT_COLUMNS = (
    "Model",
    "Metric",
    "Sample",
    "Change",
    "Higher",
    "Lower",
    "What happened",
    "Result",
    "Largest gain",
    "Largest loss",
)


def _console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, highlight=False, width=None if stream.isatty() else LOG_WIDTH)


def _text(text: str, style: str = "", stderr: bool = False) -> Text:
    encoding = (sys.stderr if stderr else sys.stdout).encoding or "utf-8"
    printable = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)
    return Text(printable.encode(encoding, "backslashreplace").decode(encoding), style)


def say(text: str = "", style: str = "") -> None:
    _console().print(_text(text, style), soft_wrap=True)


def tell(text: str = "", style: str = "") -> None:
    """Says it on standard error."""
    _console(stderr=True).print(_text(text, style, stderr=True), soft_wrap=True)


def show_table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]], note: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0))
    for column in columns:
        # A narrow screen folds the other cells at their spaces before it breaks a name.
        whole = column == "Model" and all(len(row[columns.index(column)]) <= LONGEST_UNFOLDED for row in rows)
        side: Literal["left", "right"] = "left" if column in _TEXT_COLUMNS else "right"
        table.add_column(_text(column), justify=side, overflow="fold", no_wrap=whole)
    for row in rows:
        table.add_row(*map(_text, row))
    say(f"\n{title}", "bold")
    _console().print(table)
    if note:
        say(note, "dim")


@contextmanager
def progress(activity: str) -> Iterator[Progress]:
    """A bar with the time left on a terminal, and plain lines elsewhere. Nothing shows if there is no work."""
    if not sys.stderr.isatty():
        yield _PlainProgress(activity)
        return
    from rich import progress as bars

    columns = (activity, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), "{task.fields[left]}")
    bar = bars.Progress(*columns, console=_console(stderr=True), refresh_per_second=2)
    task, started = bar.add_task(activity, left=""), time.monotonic()

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total, left=_time_left(started, done, total))
        bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def _time_left(started: float, done: int, total: int) -> str:
    seconds = (time.monotonic() - started) / done * (total - done) if done else None
    return f"{timedelta(seconds=round(seconds))} left" if seconds else ""


class _PlainProgress:
    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._started = self._printed = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        self._started = self._started if done else time.monotonic()
        if done in (0, 1, total) or time.monotonic() - self._printed >= PLAIN_PROGRESS_SECONDS:
            self._printed = time.monotonic()
            left = _time_left(self._started, done, total)
            print(f"{self._activity}: {done}/{total}{left and ', '}{left}", file=sys.stderr, flush=True)
