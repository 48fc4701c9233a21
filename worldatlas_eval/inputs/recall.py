"""What a video owed, and how much of it came back. The package `recall` has the method."""

from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.imaging.alignment import Visit
from worldatlas_eval.inputs.camera_path import CAMERA_PATH, kept_frames
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.recall.evidence import Evidence
from worldatlas_eval.recall.search import search
from worldatlas_eval.rollout.analysis import RolloutAnalysis

SMALLEST_SIDE = 16  # pixels at the working size, which optical flow needs


def _announce(rollout: RolloutAnalysis) -> None:
    rollout[THUMBNAILS].expect(kept_frames(rollout))


def _evidence(rollout: RolloutAnalysis) -> Evidence:
    rollout.announce(EVIDENCE)
    thumbnails, screen, path = rollout[THUMBNAILS], rollout[OVERLAYS], rollout[CAMERA_PATH]
    pictures = thumbnails.at(path.frames)
    window, scenery = screen.window(thumbnails.size), screen.inside(thumbnails.size)
    if min(scenery.mask.shape) < SMALLEST_SIDE:
        raise invalid(rollout[VIDEO].path, "what is left of its frames is too narrow a strip to compare.")
    visits = [Visit(pictures[frame][window], scenery) for frame in path.frames]
    return search(path, visits, rollout[VIDEO].fps, rollout.resources.map)


EVIDENCE: Input[Evidence] = register(
    Input(name="evidence", make=_evidence, needs=(THUMBNAILS, OVERLAYS, CAMERA_PATH), announce=_announce, checked=False)
)
