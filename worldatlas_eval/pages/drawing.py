"""The report's pictures. This runs in a worker, because it decodes other people's videos."""

import cv2
import numpy as np
from msgspec import Struct

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.file_state import sha256_of
from worldatlas_eval.core.metric import Details, Drawing
from worldatlas_eval.core.registry import all_metrics, suite_named
from worldatlas_eval.core.sample_page import FILM, Shot
from worldatlas_eval.imaging.ssim import ssim_map
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.inputs.screen import known_from
from worldatlas_eval.pages.film import own_film
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.outcome import Request
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run.evaluate import workspace_of

FRAME_WIDTH = 720


class DrawingRequest(Struct, frozen=True):
    rollout: Request
    video_sha256: str | None
    reference_sha256: str | None
    pairs: dict[int, tuple[int, int]]  # frame numbers, by the pair's place among those that the page shows
    drawn_metrics: list[str]  # those that draw pictures of their own
    export: bool  # whether those metrics also export their data
    details: dict[str, Details]


def _analysis(request: DrawingRequest, resources: Resources) -> RolloutAnalysis:
    return RolloutAnalysis(workspace_of(request.rollout, resources, known_from(request.details)))


def _changed(request: DrawingRequest) -> str | None:
    files = request.rollout.files
    if sha256_of(files.video) != request.video_sha256:
        return "The video has changed since it was scored, so its frames are not shown."
    if files.reference and sha256_of(files.reference.video) != request.reference_sha256:
        return "The reference has changed since it was scored, so no frames are shown."
    return None


def draw(request: DrawingRequest, resources: Resources) -> Drawing:
    rollout, problem = _analysis(request, resources), None
    files: dict[str, bytes] = {}
    try:
        if changed := _changed(request):
            return Drawing(problem=changed)
        suite = suite_named(request.rollout.sample.suite)
        rollout[PICTURES].expect(list(request.pairs.values()))  # so that the film's pass gets these too
        if suite.film and suite.has_film(request.details):
            files[FILM] = own_film(suite.film(rollout, request.details))
        for number, pair in zip(request.pairs, rollout[PICTURES].views(list(request.pairs.values())), strict=True):
            resources.pulse()
            first, revisit = map(rollout[PICTURES].rgb, pair)
            pictures = {"first": first, "revisit": revisit, "ssim": _heat(1 - ssim_map(first, revisit))}
            files |= {f"{number}-{name}.jpg": _jpeg(picture) for name, picture in pictures.items()}
        for name in request.drawn_metrics:
            if draw_own := all_metrics()[name].draw:
                own = draw_own(rollout, request.details[name], request.export)
                files, problem = files | own.files, problem or own.problem
    except (NotApplicable, OSError) as error:
        problem = f"Some pictures could not be made. {error}"
    return Drawing(files, problem)


def film_shots(request: DrawingRequest, resources: Resources) -> list[Shot] | str:
    """Or why there are none."""
    rollout, film = _analysis(request, resources), suite_named(request.rollout.sample.suite).film
    assert film
    try:
        return _changed(request) or film(rollout, request.details) or "It has no scores."
    except (NotApplicable, OSError) as error:
        return str(error)


def _heat(difference: Floats) -> Image:
    levels = (255 * np.clip(difference, 0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def _jpeg(picture: Image) -> bytes:
    scale = min(FRAME_WIDTH / max(picture.shape[:2]), 1)
    small = cv2.resize(picture[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
