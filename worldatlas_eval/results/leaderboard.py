"""`wa-eval leaderboard`: the ranking as JSON, CSV and Markdown."""

import csv
import io
import re
from contextlib import suppress
from pathlib import Path

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import DEFAULT_OUT, OutDir
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.results import store, tables
from worldatlas_eval.results.ranking import Leaderboard, RankedModel, rank_models
from worldatlas_eval.results.superseded import replace_documents

_CSV_START = re.compile(rb"rank,model,table,memory_score,suite_score,complete,")
_MARKDOWN_START = re.compile(rb"# .* leaderboard: \d+ samples of `")


def leaderboard(out: str | Path = DEFAULT_OUT, *, seed: int = 0, rank_by: str | None = None) -> Leaderboard:
    """Ranks the models in OUT, and writes leaderboard.json, .csv and .md there."""
    if seed < 0:
        raise UsageError("--seed must not be negative.")
    folder = OutDir(out)
    previous = stored_leaderboard(folder)
    board = rank_models(store.read_models(folder.path), seed, previous, rank_by)
    data, sheet, page = (folder.path / f"leaderboard.{suffix}" for suffix in ("json", "csv", "md"))
    with folder.locked(data.name):
        ours = {data: bool(previous), sheet: _starts_with(sheet, _CSV_START), page: _starts_with(page, _MARKDOWN_START)}
        files = {data: store.pretty_json(board), sheet: as_csv(board).encode(), page: as_markdown(board).encode()}
        replace_documents(folder, files, foreign=[path for path in files if not ours[path]])
    return board


def _starts_with(path: Path, start: re.Pattern[bytes]) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(start.match(file.readline()))
    return False


def stored_leaderboard(folder: OutDir) -> Leaderboard | None:
    with suppress(UsageError):
        return store.read_document(folder.path / "leaderboard.json", Leaderboard)
    return None


def as_csv(whole: Leaderboard) -> str:
    rows = [
        _csv_row(row, table, ranked_by) | {"duration": _csv_text(board.duration or "")}
        for board in whole.every_duration
        for table, ranked, ranked_by in (
            ("official", board.models, board.ranked_by),
            ("provisional", board.provisional, board.provisional_ranked_by),
        )
        for row in ranked
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _csv_text(name: str) -> str:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{name}" if re.match(r"\s*[=+\-@]", name) else name


def _csv_row(row: RankedModel, table: str, ranked_by: str | None) -> dict[str, object]:
    def ends(name: str, pair: tuple[float, float] | None) -> dict[str, object]:
        return {f"{name}_low": pair and pair[0], f"{name}_high": pair and pair[1]}

    cells: dict[str, object] = {"rank": row.rank, "model": _csv_text(row.model), "table": table}
    cells |= {key: getattr(row, key) for key in ("memory_score", "suite_score", "complete", "measured", "total")}
    cells |= ends("memory_bounds", row.memory_bounds) | ends("memory_interval", row.memory_interval)
    cells |= {"gate_rate": row.gate_rate, "differs_from_next": tables.differs(row.versus_next)}
    cells |= {"ranked_by": _csv_text(ranked_by or "memory_score"), "score": row.score}
    cells |= ends("score_bounds", row.score_bounds) | ends("score_interval", row.score_interval)
    for name, metric in row.metrics.items():
        prefix = _csv_text(name) + (".experimental" if metric.experimental and table == "official" else "")
        cells |= {f"{prefix}.{key}": getattr(metric, key) for key in ("task_mean", "measured", "suite_score", "mean")}
        cells |= ends(f"{prefix}.bounds", metric.bounds) | ends(f"{prefix}.interval", metric.interval)
    return cells


def _markdown_text(text: str) -> str:
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*\[\]|~$@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", lambda found: "\\" + found[0], text)


def as_markdown(board: Leaderboard) -> str:
    lines = [f"# {suite_named(board.suite).title} leaderboard: {board.total} samples of `{board.suite}`"]
    for table in (*tables.main_tables(board), *tables.breakdown_tables(board)):
        rows = [[_markdown_text(cell) for cell in row] for row in (table.columns, *table.rows)]
        rows.insert(1, ["---"] * len(table.columns))
        lines += ["", f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows)]
        lines += ["", table.note.replace("*", r"\*")] if table.note else []
    if notes := [note for one in board.every_duration for note in one.notes]:
        lines += ["", "## Notes", "", *(f"- {_markdown_text(note)}" for note in notes)]
    return "\n".join(lines) + "\n"
