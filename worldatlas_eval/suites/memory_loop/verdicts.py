"""One word for what happened to a sample."""

import msgspec
from msgspec import Raw

from worldatlas_eval.core.records import Record
from worldatlas_eval.recall.evidence import HALF_TESTED

RECALL, FOLLOWING = "memory_recall", "camera_following"
REMEMBERED_FROM, OBEYED_FROM = 0.7, 0.6
VERDICTS = {
    "remembered": f"It came back, and its recall is {REMEMBERED_FROM} or more.",
    "forgot": "It came back, and the scenery had changed.",
    "disobeyed": "The camera did not move as it was told.",
    "collapsed": "The picture fell apart, and stayed that way.",
    "no revisit": "Too little scenery came back, or too soon, to test memory.",
    "not judged": "The camera could not be followed, or came back to a spot too far off to compare from.",
}
_BY_REASON = {"no_revisit": "no revisit", "tracking_lost": "not judged", "too_little_overlap": "not judged"}


class _Recall(msgspec.Struct):
    outcome: str | None = None
    following: float | None = None
    collapse_frame: int | None = None
    share_kept: float = 0.0
    share_tested: float = 1.0
    share_reached: float = 1.0
    share_of_turn_made: float = 1.0


def verdict(record: Record[Raw]) -> str | None:
    """None if recall was not scored, or could not be."""
    if not (recall := record.metrics.get(RECALL)):
        return None
    if recall.raw is None:
        return _BY_REASON.get(recall.reason.code if recall.reason else "")
    details = msgspec.json.decode(recall.details, type=_Recall)
    if details.collapse_frame is not None and recall.raw < REMEMBERED_FROM:
        return "collapsed"
    if details.following is not None and details.following < OBEYED_FROM:
        return "disobeyed"
    if recall.raw >= REMEMBERED_FROM:
        return "remembered"
    if details.outcome == "returned" and details.share_tested >= HALF_TESTED and details.share_kept < REMEMBERED_FROM:
        return "forgot"
    return "disobeyed" if details.share_reached * details.share_of_turn_made < 1 else "no revisit"
