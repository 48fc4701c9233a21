"""The sentence with which a sample's page opens."""

from msgspec import Raw

from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.suites.memory_loop.questions import BACK_WITHIN
from worldatlas_eval.suites.memory_loop.verdicts import FOLLOWING, RECALL


def sentence(record: Record[Raw], page: SamplePage) -> str:
    """Empty if recall was not scored."""
    recall = page.details.get(RECALL, {})
    if not record.verdict:
        return ""
    if record.metrics[RECALL].raw is None:
        lost = "It collapsed: for most of the video, nothing in the picture holds still enough to follow."
        return (
            lost
            if record.verdict == "collapsed"
            else "Its command takes nothing out of view and back, so memory is not tested."
        )
    kept = (
        f"{recall.get('recall_where_reached', record.metrics[RECALL].raw):.0%} of the scenery that came back into view"
    )
    if record.verdict == "collapsed":
        seconds = recall["collapse_frame"] / recall["fps"]
        return f"It collapsed: the picture fell apart at {seconds:.0f} s, and stayed that way."
    if record.verdict == "remembered":
        but = (
            f", though it made only {reached:.0%} of its revisits"
            if (reached := recall.get("share_reached", 1)) < 0.95
            else ""
        )
        return f"It remembered: {kept} was the same{but}."
    if record.verdict == "forgot":
        onset = recall["forgetting_onset_frame"]
        when = "" if onset is None else f", from {onset / recall['fps']:.0f} s on"
        return f"It forgot{when}: only {kept} was the same."
    if record.verdict == "disobeyed":
        return f"It disobeyed: {_how_it_strayed(recall, page.details.get(FOLLOWING, {}))}."
    return f"It made no revisit: {why_no_revisit(recall)}, so recall is 0."


def why_no_revisit(recall: Details) -> str:
    if recall["outcome"] == "never_left":
        return f"the camera never left its first view (at most {recall['share_that_left']:.0%} went out of sight)"
    if recall["share_of_way_back"] >= 1 - BACK_WITHIN:
        return f"the camera came back, but only {recall['share_that_returned']:.0%} of its view had been out of sight"
    return f"the camera left and came only {recall['share_of_way_back']:.0%} of the way back"


def _how_it_strayed(recall: Details, following: Details) -> str:
    if recall["outcome"] == "never_left":
        return why_no_revisit(recall)
    if departures := following.get("departures"):
        return f"at {departures[0]['from_seconds']:.0f} s it was told to {departures[0]['commanded']}, and did not"
    if recall["outcome"] == "never_returned":
        return why_no_revisit(recall)
    if recall.get("share_of_turn_made", 1) < recall.get("share_reached", 1):
        return "the camera turned away far less than it was told to"
    if recall.get("share_reached", 0) == 1:
        return f"the camera made only {recall['following']:.0%} of the motion that it was told to"
    return f"the camera got to {recall.get('share_reached', 0):.0%} of the revisits that it was told to make"
