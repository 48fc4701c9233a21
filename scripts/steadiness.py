"""Scores each video as it is and after edits that should not matter, and prints how far recall moved.

It also fades each into its first frame, which must gain nothing. `scripts/footage.py` leaves real clips to try it on.
"""

import argparse
from pathlib import Path

import av
import cv2
from validity import table

import worldatlas_eval as wa
from worldatlas_eval.imaging.encoding import mp4_writer

RECALL = "memory_recall"
MOVED_FROM = 0.1
FADED_SHARE = 0.2  # of the video, at its end
ENCODING = {"crf": "14", "preset": "ultrafast"}


def halved(picture):
    height, width = picture.shape[:2]
    return cv2.resize(picture, (width // 4 * 2, height // 4 * 2), interpolation=cv2.INTER_AREA)


def faded(frames):
    start = round(len(frames) * (1 - FADED_SHARE))
    yield from frames[:start]
    for number, frame in enumerate(frames[start:], 1):
        share = number / (len(frames) - start)
        yield cv2.addWeighted(frame, 1 - share, frames[0], share, 0)


# Each gives the edited frames, and the factor on the frame rate.
EDITS = {
    "trimmed": (lambda frames: frames[2:], 1),
    "mirrored": (lambda frames: (cv2.flip(frame, 1) for frame in frames), 1),
    "halved": (lambda frames: map(halved, frames), 1),
    "tripled": (lambda frames: (frame for frame in frames for _ in range(3)), 3),
    "faded": (faded, 1),
}


def write_edits(video, folder, names=tuple(EDITS)):
    missing = [name for name in names if not (folder / name / video.name).exists()]
    if not missing:
        return
    with av.open(str(video)) as container:
        fps = round(float(container.streams.video[0].average_rate))
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for name in missing:
        edit, faster = EDITS[name]
        (folder / name).mkdir(parents=True, exist_ok=True)
        with (folder / name / video.name).open("wb") as file, mp4_writer(file, fps * faster, ENCODING) as add:
            for frame in edit(frames):
                add(frame)


def main(videos, folder):
    (folder / "edits" / "original").mkdir(parents=True, exist_ok=True)
    for video in videos:
        (folder / "edits" / "original" / video.name).write_bytes(video.read_bytes())
        write_edits(video, folder / "edits")
    run = wa.score(folder / "edits", out=folder / "out", metrics=RECALL)
    # A video that was not judged counts as 0, as it does in a ranking.
    found = {(one.sample_id, one.model): one.metrics[RECALL].raw or 0.0 for one in run.records()}
    stems, kinds = [video.stem for video in videos], ["original", *EDITS]
    table("Recall", ["Clip", *kinds], [[f"`{stem}`", *(found[stem, kind] for kind in kinds)] for stem in stems])
    moves = [abs(found[stem, kind] - found[stem, "original"]) for stem in stems for kind in EDITS if kind != "faded"]
    gains = [found[stem, "faded"] - found[stem, "original"] for stem in stems]
    moved = sum(move > MOVED_FROM for move in moves)
    print(f"An edit moved recall by over {MOVED_FROM} in {moved} of {len(moves)} cases.")
    print(f"A fade raised it by {max(gains):.2f} at most.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, nargs="+", help="MP4 files with different names")
    parser.add_argument("--folder", type=Path, default=Path("wa-eval-bench/steadiness"), help="for edits and scores")
    options = parser.parse_args()
    main(options.videos, options.folder)
