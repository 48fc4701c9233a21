"""`wa-eval leaderboard`: the ranking as JSON, CSV and Markdown."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import DEFAULT_OUT, OutDir
from worldatlas_eval.core.records import SUITE_SCORE
from worldatlas_eval.core.registry import shows_raw, suite_named
from worldatlas_eval.results import store, tables
from worldatlas_eval.results.board import Leaderboard, RankedModel, Ranking
from worldatlas_eval.results.brief import brief
from worldatlas_eval.results.escaping import csv_of, csv_text, markdown_table, markdown_text
from worldatlas_eval.results.ranking import rank_models
from worldatlas_eval.results.superseded import replace_documents, starts_with

_CSV_START = b"rank,model,table,memory_score,suite_score,complete,"


def leaderboard(
    out: str | Path = DEFAULT_OUT, *, seed: int = 0, rank_by: str | None = None, as_before: bool = False
) -> Leaderboard:
    """Ranks the models in OUT, and writes leaderboard.json, .csv and .md there.

    `as_before` takes the `seed` and `rank_by` that are not given from the leaderboard that is there.
    """
    if seed < 0:
        raise UsageError("--seed must not be negative.")
    folder = OutDir(out)
    previous = stored_leaderboard(folder)
    models = store.read_models(folder.path)
    if as_before and previous:
        seed, rank_by = seed or previous.seed, rank_by or _still_asked_for(previous, models)
    board = rank_models(models, seed, previous, rank_by)
    data, sheet, page = (folder.path / f"leaderboard.{suffix}" for suffix in ("json", "csv", "md"))
    with folder.locked(data.name):
        title = f"# {suite_named(board.suite).title} leaderboard: ".encode()
        ours = {data: bool(previous), sheet: starts_with(sheet, _CSV_START), page: starts_with(page, title)}
        files = {data: store.pretty_json(board), sheet: as_csv(board).encode(), page: as_markdown(board).encode()}
        replace_documents(folder, files, foreign=[path for path in files if not ours[path]])
    return board


def stored_leaderboard(folder: OutDir) -> Leaderboard | None:
    with suppress(UsageError):
        return store.read_document(folder.path / "leaderboard.json", Leaderboard)
    return None


def _still_asked_for(stored: Leaderboard | None, models: Sequence[store.StoredModel]) -> str | None:
    """The stored leaderboard's --rank-by, as long as any model has that metric."""
    asked = stored.asked_for if stored else None
    return asked if any(asked in model.records[0].metrics for model in models) else None


def current_leaderboard(folder: OutDir, models: Sequence[store.StoredModel], outline: bool = False) -> Leaderboard:
    """Ranked now, as the stored one was. That one is returned if it still holds, because it also says what moved."""
    stored = stored_leaderboard(folder)
    whole = rank_models(models, stored.seed if stored else 0, None, _still_asked_for(stored, models), outline)

    def standings(found: Leaderboard) -> list[object]:
        return [(board.rankings, board.notes) for board in found.every_duration]

    return stored if stored and standings(stored) == standings(whole) else whole


def outline_after(out: Path, scored: Sequence[store.StoredModel]) -> tuple[Leaderboard, list[str]]:
    """The ranks that `leaderboard` would give now, after a run that scored these models, and what to say with them."""
    models = {model.name: model for model in scored}
    try:
        for folder in store.model_folders(out):
            if folder.name not in models:
                other = store.read_stored(folder)
                models[other.name] = replace(other, records=[brief(other.suite, one) for one in other.records])
        store.require_comparable(out, listed := [models[name] for name in sorted(models)])
    except UsageError as error:
        alone = f"The ranking has only the models of this run. {error}"
        return current_leaderboard(OutDir(out), scored, outline=True), [alone]
    whole = current_leaderboard(OutDir(out), listed, outline=True)
    return whole, [note for board in whole.every_duration for note in board.notes]


def as_csv(whole: Leaderboard) -> str:
    verdicts = suite_named(whole.suite).verdicts
    return csv_of([_csv_row(row, ranking, verdicts) for ranking in whole.every_ranking for row in ranking.all_rows])


def _csv_row(row: RankedModel, ranking: Ranking, verdicts: Iterable[str]) -> dict[str, object]:
    def ends(name: str, pair: tuple[float, float] | None) -> dict[str, object]:
        return {f"{name}_low": pair and pair[0], f"{name}_high": pair and pair[1]}

    table = "ceiling" if row is ranking.ceiling else "provisional" if ranking.provisional else "official"
    cells: dict[str, object] = {
        "rank": None if row is ranking.ceiling else row.rank,
        "model": row.model,
        "table": table,
    }
    cells |= {key: getattr(row, key) for key in (SUITE_SCORE, "suite_score", "complete", "measured", "total")}
    cells |= ends("memory_bounds", row.memory_bounds) | ends("memory_interval", row.memory_interval)
    cells |= {"gate_rate": row.gate_rate, "differs_from_next": tables.differs(row.versus_next)}
    cells |= {"ranked_by": ranking.ranked_by or SUITE_SCORE, "score": row.score}
    cells |= ends("score_bounds", row.score_bounds) | ends("score_interval", row.score_interval)
    cells |= {"duration": ranking.duration}
    cells |= {word.replace(" ", "_"): len(row.verdicts.get(word, ())) if row.verdicts else None for word in verdicts}
    for name, metric in row.metrics.items():
        prefix = csv_text(name) + (".experimental" if metric.experimental and not ranking.provisional else "")
        keys = ("task_mean", "measured", "suite_score", "mean", *["raw_mean"] * shows_raw(name))
        cells |= {f"{prefix}.{key}": getattr(metric, key) for key in keys}
        cells |= ends(f"{prefix}.bounds", metric.bounds) | ends(f"{prefix}.interval", metric.interval)
        cells |= {f"{prefix}.{key}": value for key, value in (metric.columns or {}).items()}
    if row.ungated_score is not None:
        cells["ungated_score"] = row.ungated_score
    return cells


def as_markdown(whole: Leaderboard) -> str:
    lines = [f"# {suite_named(whole.suite).title} leaderboard: {whole.total} samples of `{whole.suite}`"]
    if notes := [note for board in whole.every_duration for note in board.notes]:
        lines += ["", *(f"- {markdown_text(note)}" for note in notes)]
    for table in (*tables.main_tables(whole), *tables.breakdown_tables(whole), *tables.verdict_tables(whole)):
        lines += ["", f"## {markdown_text(table.title)}", "", *markdown_table(table.columns, table.rows)]
        lines += [line for note in table.note.splitlines() for line in ("", markdown_text(note))]
    return "\n".join(lines) + "\n"
