"""No command replaces a file that it cannot read as its own without keeping it."""

import pytest
from in_process import SMALL, command, without_workers  # noqa: F401
from planted import plant_scores
from support import GATE

import worldatlas_eval as wa

pytestmark = pytest.mark.usefixtures("without_workers")


def kept(folder):
    return {path.name: path.read_bytes() for path in folder.glob("superseded/*/*")}


def newer(path):
    content = path.read_bytes()
    path.write_bytes(content.replace(b'"format":1', b'"format":2').replace(b'"format": 1', b'"format": 2'))
    assert path.read_bytes() != content
    return path.read_bytes()


@pytest.fixture
def score(place, results, out):
    place(**SMALL)
    wa.score(results, out=out, metrics=[GATE])
    return lambda: wa.score(results, out=out, metrics=[GATE])


@pytest.mark.parametrize(
    "files",
    [
        {"scores.jsonl": b'{"mine": 1}\n', "summary.json": b"[1, 2]"},
        {"summary.json": b'{"format": "mine"}'},
        {"scores.jsonl": b"\xff\xfe", "summary.json": None},
        {"summary.json": None},
    ],
)
def test_scores_that_cannot_be_read_are_kept(score, out, files):
    folder = out / "model"
    for name, content in files.items():
        (folder / name).unlink() if content is None else (folder / name).write_bytes(content)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert "cannot be read" in score().notices[0]
    assert kept(folder) == before and wa.read_scores(folder)[0].metrics[GATE].raw == 1
    assert not score().notices


@pytest.mark.parametrize("name", ["scores.jsonl", "summary.json"])
def test_scores_of_a_newer_format_are_refused(score, out, name):
    content = newer(out / "model" / name)
    with pytest.raises(wa.UsageError, match="format 2"):
        score()
    assert (out / "model" / name).read_bytes() == content


def test_a_users_own_leaderboard_and_audit_are_kept_and_ours_are_not(out, caplog):
    plant_scores(out, "a", [0.5])
    mine = {name: b"mine " + name.encode() for name in ("leaderboard.json", "leaderboard.csv", "leaderboard.md")}
    mine["audit.json"] = b"{}"
    for name, content in mine.items():
        (out / name).write_bytes(content)
    assert command("leaderboard", out).returncode == 0
    assert [one.levelname for one in caplog.records if "A copy is kept" in one.message] == ["WARNING"]
    wa.audit(out)
    plant_scores(out, "b", [0.7])
    wa.leaderboard(out), wa.audit(out)
    assert kept(out) == mine and len(list(out.glob("superseded/*/*"))) == len(mine)


@pytest.mark.parametrize(("write", "name"), [(wa.leaderboard, "leaderboard.json"), (wa.audit, "audit.json")])
def test_a_document_of_a_newer_format_is_refused(out, write, name):
    plant_scores(out, "a", [0.5])
    write(out)
    content = newer(out / name)
    with pytest.raises(wa.UsageError, match="format 2"):
        write(out)
    assert (out / name).read_bytes() == content
