"""Following corners through a whole video, as a consumer of the one pass over its frames."""

from worldatlas_eval.odometry.tracking import CornerTracker, Sighting
from worldatlas_eval.readers.frames import Frame

TRACKED_FPS = 8
# A shorter loss of tracking is bridged with the motion before and after it.
MAX_BRIDGED_SECONDS = 3.0
# A short clip packs its loop into few frames, so it needs more of them.
MIN_TRACKED_FRAMES = 240


class Follower:
    """It tracks every few frames, and goes back for those in between when the camera moves too fast for that."""

    def __init__(self, frame_count: int, fps: float, size: tuple[int, int]) -> None:
        self.numbers, self.size = range(frame_count), size
        self._step = max(min(round(fps / TRACKED_FPS), frame_count // MIN_TRACKED_FRAMES), 1)
        self.begin()

    @property
    def sightings(self) -> list[Sighting]:
        return self._tracker.sightings

    def begin(self) -> None:
        self._tracker = CornerTracker()
        self._passed_over: list[tuple[int, Frame]] = []

    def take(self, number: int, frame: Frame) -> None:
        if number % self._step and number != self.numbers[-1]:
            self._passed_over.append((number, frame))
            return
        if not self._tracker.add(number, frame.grey(self.size), only_if_sure=bool(self._passed_over)):
            for earlier, one in (*self._passed_over, (number, frame)):
                self._tracker.add(earlier, one.grey(self.size))
        self._passed_over = []
