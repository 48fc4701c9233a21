"""What a run needs of a model of which nothing has changed, so that it opens none of its cache entries or scores."""

import inspect
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

import msgspec

from worldatlas_eval.core.file_state import Stamp, stamp_of, state_of
from worldatlas_eval.core.outdir import SCORES_FILE, SUMMARY_FILE, CacheFile, OutDir, short_hash
from worldatlas_eval.results.brief import BriefRecord
from worldatlas_eval.run.assembly import Assembly
from worldatlas_eval.run.cache import Cache
from worldatlas_eval.run.plan import Model


class Recap(msgspec.Struct, frozen=True, gc=False):
    """It holds while the run asks the same, and no file that it was made from has another stamp."""

    question: str
    watched: list[str]  # the inputs and the cache entries
    stamps: str  # a hash of theirs
    records: bytes  # brief ones, as JSON
    runtimes: set[tuple[str, str]]
    openings: dict[str, bytes]  # by sample id
    written: list[Stamp | None] = []  # of the model's scores.jsonl and summary.json

    def brief_records(self) -> list[BriefRecord]:
        return msgspec.json.decode(self.records, type=list[BriefRecord])


def stamps_digest(stamps: Iterable[Stamp | None]) -> str:
    return short_hash(msgspec.json.encode(list(stamps)))


class Recaps:
    def __init__(self, out: OutDir, assembly: Assembly, metrics: Collection[str]) -> None:
        self._out, self._assembly, self._metrics = out, assembly, metrics

    def question(self, model: Model) -> str:
        """A hash of all that decides the model's records, but for the contents of its files."""
        keys, config = self._assembly.keys, self._assembly.config
        by_kind = {id(found): found for one in model.rollouts if one.files and (found := keys.of(one.files))}
        backends = [metric.backend_under(config.settings) for metric in keys.metrics.values()]
        suite = self._assembly.suite
        code = _code_stamps(suite.verdict, suite.gate and suite.gate.passed), Cache.readers()
        asked = (model.rollouts, self._metrics, list(by_kind.values()), keys.fingerprint, config, backends, code)
        columns = [list(metric.columns) for metric in keys.metrics.values()]
        return short_hash(msgspec.json.encode([asked, columns], enc_hook=repr))

    def current(self, model: Model) -> Recap | None:
        recap = self._file(model).read(Recap)
        if not (recap and recap.question == self.question(model) and self.is_written(model, recap)):
            return None
        return recap if recap.stamps == stamps_digest(map(stamp_of, recap.watched)) else None

    def is_written(self, model: Model, recap: Recap) -> bool:
        """Whether the model's files in OUT are still those that were written with it."""
        return recap.written == list(map(stamp_of, self._outputs(model)))

    def keep(self, model: Model, recap: Recap) -> None:
        """Once the model's files have been written."""
        if not self.is_written(model, recap):
            written = [state_of(path, None, hashed_bytes=0).stamp for path in self._outputs(model)]
            self._file(model).write(msgspec.structs.replace(recap, written=written))

    def _file(self, model: Model) -> CacheFile:
        return CacheFile(self._out, f"recaps/{model.name}")

    def _outputs(self, model: Model) -> Sequence[str]:
        return [str(self._out.path / model.name / name) for name in (SCORES_FILE, SUMMARY_FILE)]


@cache
def _code_stamps(*callbacks: object) -> str:
    """Of this package, and of the files in which a suite, which may be a plug-in, judges records."""
    modules = (getattr(inspect.getmodule(callback), "__file__", None) for callback in callbacks if callback)
    paths = [*sorted(map(str, Path(__file__).parents[1].rglob("*.py"))), *filter(None, modules)]
    return stamps_digest(map(stamp_of, paths))
