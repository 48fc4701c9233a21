"""Writes docs/schemas/ from the types of the stored files."""

from pathlib import Path
from typing import Any

import msgspec

from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.results.audit import Audit
from worldatlas_eval.results.board import Leaderboard
from worldatlas_eval.results.store import pretty_json

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "schemas"
TYPES = {"record": Record[dict[str, Any]], "summary": Summary, "leaderboard": Leaderboard, "audit": Audit}


def schema(name: str) -> dict[str, Any]:
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"wa-eval {name}"}
    return msgspec.json.decode(msgspec.json.encode(head | msgspec.json.schema(TYPES[name])))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in TYPES:
        (FOLDER / f"{name}.schema.json").write_bytes(pretty_json(schema(name)))
