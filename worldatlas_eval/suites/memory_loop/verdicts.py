"""One word for what happened to a sample."""

import msgspec
from msgspec import Raw

from worldatlas_eval.core.records import Record

RECALL, FOLLOWING = "memory_recall", "camera_following"
REMEMBERED_FROM, OBEYED_FROM = 0.7, 0.6
VERDICTS = {
    "remembered": f"It came back, and {REMEMBERED_FROM:.0%} or more of the scenery was the same.",
    "forgot": "It came back, and the scenery had changed.",
    "disobeyed": "The camera did not move as it was told.",
    "collapsed": "The picture fell apart, and stayed that way.",
    "no revisit": "No scenery left the view and came back, and the camera broke no command.",
}


class _Recall(msgspec.Struct):
    outcome: str | None = None
    following: float | None = None
    collapse_frame: int | None = None
    recall_where_reached: float | None = None
    share_reached: float = 1.0
    share_of_turn_made: float = 1.0


def verdict(record: Record[Raw]) -> str | None:
    """None if recall was not scored, or could not be."""
    if not (recall := record.metrics.get(RECALL)):
        return None
    if recall.raw is None:
        code = recall.reason.code if recall.reason else ""
        return {"no_revisit": "no revisit", "tracking_lost": "collapsed"}.get(code)
    details = msgspec.json.decode(recall.details, type=_Recall)
    if details.collapse_frame is not None and recall.raw < REMEMBERED_FROM:
        return "collapsed"
    if details.following is not None and details.following < OBEYED_FROM:
        return "disobeyed"
    if recall.raw >= REMEMBERED_FROM:
        return "remembered"
    if details.outcome != "returned" or (details.recall_where_reached or 0) >= REMEMBERED_FROM:
        return "disobeyed" if details.share_reached * details.share_of_turn_made < 1 else "no revisit"
    return "forgot"
