"""Recall in words: the sentence with which a sample's page opens, and how the score came about.

Records of version 0.2 lack some keys, and call a video that could not be followed "collapsed".
"""

from msgspec import Raw

from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.words import count
from worldatlas_eval.recall.commanded_revisits import BACK_WITHIN
from worldatlas_eval.suites.memory_loop.verdicts import FOLLOWING, RECALL, REMEMBERED_FROM

_WHY_UNKNOWN = {
    "no_revisit": "Its command takes nothing out of view and back, so memory is not tested.",
    "tracking_lost": "It was not judged: the camera could not be followed for long enough to tell where it went.",
    "too_little_overlap": "It was not judged: the camera came back, but to a spot too far off to compare from.",
}


def sentence(record: Record[Raw], page: SamplePage) -> str:
    """Empty if recall was not scored. The only score that it gives is the record's."""
    if not record.verdict:
        return ""
    result, recall = record.metrics[RECALL], page.details.get(RECALL, {})
    if result.raw is None and record.verdict == "collapsed":
        return "It collapsed: for most of the video, nothing in the picture holds still enough to follow."
    if result.raw is None:
        return _WHY_UNKNOWN.get(result.reason.code if result.reason else "", "")
    score = f"Its recall is {result.raw:.2f}."
    if recall.get("fade_frame") is not None:
        seconds = recall["fade_frame"] / recall["fps"]
        score = f"From {seconds:.0f} s it fades into an earlier view, which earns nothing. {score}"
    if record.verdict == "collapsed":
        seconds = recall["collapse_frame"] / recall["fps"]
        return f"It collapsed: the picture fell apart at {seconds:.0f} s, and stayed that way. {score}"
    if record.verdict == "remembered":
        return f"It remembered: the scenery that came back into view was the same. {score}"
    if record.verdict == "forgot":
        onset = recall["forgetting_onset_frame"]
        when = "" if onset is None else f", from {onset / recall['fps']:.0f} s on"
        return f"It forgot{when}: the scenery that came back into view had changed. {score}"
    if record.verdict == "disobeyed":
        return f"It disobeyed: {_how_it_strayed(recall, page.details.get(FOLLOWING, {}))}. {score}"
    return f"It made no revisit that tests memory: {_why_no_revisit(recall)}. {score}"


def explain_recall(recall: Details) -> str:
    """The factors whose product is the score."""
    if not recall["revisits"]:
        return f"There was no revisit: {_why_no_revisit(recall)}."
    weights = [row["weight"] for row in recall["revisits"]]
    kept = sum(row["score"] * row["weight"] for row in recall["revisits"]) / sum(weights)
    parts = [f"The weighted mean of {count(len(weights), 'revisit')} is {kept:.2f}."]
    if moving := round(recall.get("share_moving", 0), 2):
        parts.append(f"Things that move covered {moving:.0%} of what came back, and were left out.")
    factors = (
        (recall.get("share_tested", 1), _how_little(recall)),
        (recall.get("share_reached", 1), "it answered only that share of the commanded revisits"),
        (recall.get("share_of_turn_made", 1), "it turned away much less than it was told to"),
    )
    parts += [f"It is multiplied by {factor:.2f}, because {why}." for factor, why in factors if kept and factor < 1]
    return " ".join(parts)


def _how_little(recall: Details) -> str:
    share, seconds = recall["share_that_returned"], recall.get("seconds_out_of_view", 0)
    length = recall["frame_count"] / recall["fps"]
    return f"{share:.0%} of a frame came back, after {seconds:.1f} s out of view in a video of {length:.0f} s"


def _why_no_revisit(recall: Details) -> str:
    if recall.get("fade_frame") is not None:
        return "the camera brought too little back before the fade"
    if recall["outcome"] == "returned":
        return f"only {_how_little(recall)}"
    if recall["outcome"] == "never_left":
        return f"the camera never left its first view (at most {recall['share_that_left']:.0%} went out of sight)"
    if recall["outcome"] == "backed_away":
        return "the camera backed away and walked forward again, and memory of detail is not tested"
    if recall["share_of_way_back"] >= 1 - BACK_WITHIN:
        return f"the camera came back, but only {recall['share_that_returned']:.0%} of its view had been out of sight"
    return f"the camera left and came only {recall['share_of_way_back']:.0%} of the way back"


def _how_it_strayed(recall: Details, following: Details) -> str:
    if recall["outcome"] == "never_left":
        return _why_no_revisit(recall)
    if recall.get("share_too_soon", 0) > 1 - REMEMBERED_FROM:
        return "the camera came back after under half of the time that it was told to stay away"
    if departures := following.get("departures"):
        return f"at {departures[0]['from_seconds']:.0f} s it was told to {departures[0]['commanded']}, and did not"
    if recall["outcome"] != "returned":
        return _why_no_revisit(recall)
    if recall.get("share_of_turn_made", 1) < recall.get("share_reached", 1):
        return "the camera turned away far less than it was told to"
    if recall.get("share_reached", 0) == 1:
        return f"the camera made only {recall['following']:.0%} of the motion that it was told to"
    return f"the camera got to {recall.get('share_reached', 0):.0%} of the revisits that it was told to make"
