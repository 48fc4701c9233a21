"""What an imaginary world model does when told to walk a loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.loops import CAMERA_PATHS, PAN_DEGREES
from worldatlas_eval.synthetic.flaws import exposed, letterboxed, overlaid, smeared, warped
from worldatlas_eval.synthetic.raster import Scene
from worldatlas_eval.synthetic.room import Face, Room, make_room, subject_at, with_changed_boxes, with_walls_moved
from worldatlas_eval.synthetic.textures import paint, smooth_noise

BEHAVIOURS = {
    "perfect": "remembers everything",
    "forgets": "replaces the room at half-way",
    "fades": "loses patches of every surface, with a set half-life",
    "melts": "lets every surface turn into another from the start, with a set half-life",
    "relit": "dims and warms the light at half-way",
    "frozen": "never moves",
    "never_returns": "goes away and does not come back",
    "moves_objects": "moves the share `amount` of the objects at half-way",
    "repaints_objects": "repaints the share `amount` of the objects at half-way",
    "moves_walls": "moves the walls outwards by `amount` metres at half-way",
}
STEP_METRES = 0.5
# Stands in for "some other seed": the room that a forgetful model invents.
OTHER_WORLD = 1_000_003
FADE_LEVELS = 100
BAR_METRES = 1.5
RELIT_GAINS = np.array([0.78, 0.66, 0.5])


@dataclass(frozen=True)
class Rollout:
    """Everything that decides a rendered rollout. Equal values give equal files."""

    loop: str = "yaw_loop_180"
    behaviour: str = "perfect"
    seed: int = 0
    width: int = 384
    height: int = 216
    frames: int = 481
    fps: int = 8
    field_of_view_degrees: float = 70.0
    half_life_seconds: float = 15.0
    amount: float = 1.0
    position_noise: float = 0.004  # metres, per axis and frame
    rotation_noise_degrees: float = 0.03
    depth_noise: float = 0.0  # share of the depth, per pixel
    depth_shrink: int = 1  # depth is stored this many times smaller than the video
    crf: int = 18
    drift_degrees: float = 0.0  # how far the reported heading is off by the last frame
    motion_blur: float = 0.0  # its greatest length, as a share of the width
    exposure_stops: float = 0.0
    warping: float = 0.0  # as a share of the width
    overlays: bool = False  # keys, a toolbar and a watermark
    letterbox: float = 0.0  # a bar of this share of the height is added above and below
    subject: bool = False  # a figure walks to and fro in the first view
    fade_to_first: float = 0.0  # this share of the video, at its end, is cross-faded into its first frame

    def __post_init__(self) -> None:
        for kind, name, known in (("loop", self.loop, CAMERA_PATHS), ("behaviour", self.behaviour, BEHAVIOURS)):
            if name not in known:
                raise UsageError(unknown_name(kind, name, known))
        if self.width % 2 or self.height % 2:
            raise UsageError("H.264 needs an even width and height.")

    @property
    def sample_id(self) -> str:
        return f"memory-{self.loop}-room_{self.seed:03d}"

    @property
    def depth_size(self) -> tuple[int, int]:
        return self.width // self.depth_shrink, self.video_height // self.depth_shrink

    @property
    def bar(self) -> int:
        return 2 * round(self.letterbox * self.height / 2)

    @property
    def video_height(self) -> int:
        return self.height + 2 * self.bar

    @property
    def video_camera(self) -> Floats:
        camera = self.camera
        camera[1, 2] += self.bar
        return camera

    @property
    def camera(self) -> Floats:
        focal = self.width / 2 / np.tan(np.radians(self.field_of_view_degrees) / 2)
        return np.array([[focal, 0, (self.width - 1) / 2], [0, focal, (self.height - 1) / 2], [0, 0, 1]])


def true_poses(rollout: Rollout) -> Floats:
    """Camera-to-world poses, one for each frame."""
    steps = CAMERA_PATHS[rollout.loop]
    waypoints = [np.zeros(3)]  # x, z, yaw
    for step in steps:
        yaw = waypoints[-1][2]
        forward = STEP_METRES * {"push_in": 1, "pull_out": -1}.get(step, 0)
        turn = np.radians(PAN_DEGREES) * {"pan_right": 1, "pan_left": -1}.get(step, 0)
        waypoints.append(waypoints[-1] + np.array([forward * np.sin(yaw), forward * np.cos(yaw), turn]))
    outbound = 0.25 if rollout.loop == "double_yaw_loop" else 0.5
    walked = {"frozen": 0, "never_returns": outbound}.get(rollout.behaviour, 1)
    progress = np.linspace(0, walked * len(steps), rollout.frames)
    x, z, yaws = (np.interp(progress, np.arange(len(waypoints)), values) for values in np.transpose(waypoints))
    poses = np.tile(np.eye(4), (rollout.frames, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(np.outer(yaws, [0, 1, 0])).as_matrix()
    poses[:, 0, 3], poses[:, 2, 3] = x, z
    return poses


def estimated_poses(rollout: Rollout) -> Floats:
    """The true poses as a pose estimator would report them."""
    rng = np.random.default_rng([rollout.seed, 3])
    poses = true_poses(rollout)
    wobble = Rotation.from_rotvec(rng.normal(0, rollout.rotation_noise_degrees, (len(poses), 3)), degrees=True)
    poses[:, :3, :3] = poses[:, :3, :3] @ wobble.as_matrix()
    drift = Rotation.from_rotvec(np.outer(np.linspace(0, rollout.drift_degrees, len(poses)), [0, 1, 0]), degrees=True)
    poses[:, :3, :3] = drift.as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += rng.normal(0, rollout.position_noise, (len(poses), 3))
    return poses


def views(rollout: Rollout) -> Iterator[tuple[Image, Floats]]:
    """Each frame with its true depth."""
    room = make_room(rollout.seed)
    before = _scene(room, rollout)
    later_room = _room_after_half_way(room, rollout)
    after = before if later_room is room else _scene(later_room, rollout)
    fade = _Fade(room, before, rollout) if rollout.behaviour == "fades" else None
    melt = _Melt(room, before, rollout) if rollout.behaviour == "melts" else None
    subject = _scene_of(subject_at(0).faces(), rollout) if rollout.subject else None
    first = None
    for number, pose in enumerate(true_poses(rollout)):
        # On a retraced path this is the time since the camera last stood here.
        gap_seconds = (2 * number - (rollout.frames - 1)) / rollout.fps
        progress = number / max(rollout.frames - 1, 1)
        scene = before if gap_seconds <= 0 else fade.after(gap_seconds) if fade else after
        scene = melt.after(number / rollout.fps) if melt else scene
        picture, depth = scene.draw(pose, rollout.camera, rollout.width, rollout.height)
        if subject:
            figure = Scene(subject_at(progress).faces(), subject.textures)
            shown, distance = figure.draw(pose, rollout.camera, rollout.width, rollout.height)
            picture, depth = np.where((distance < depth)[..., None], shown, picture), np.minimum(distance, depth)
        if rollout.behaviour == "relit" and gap_seconds > 0:
            picture = cv2.transform(picture, np.diag(RELIT_GAINS))
        first = picture if first is None else first
        if (faded := progress - (1 - rollout.fade_to_first)) > 0:
            share = faded / rollout.fade_to_first
            picture = cv2.addWeighted(picture, 1 - share, first, share, 0)
        yield _as_filmed(picture, depth, rollout, number / rollout.fps)


def _as_filmed(picture: Image, depth: Floats, rollout: Rollout, seconds: float) -> tuple[Image, Floats]:
    if rollout.warping:
        picture = warped(picture, rollout.warping, seconds, rollout.seed)
    if rollout.motion_blur:
        picture = smeared(picture, rollout.motion_blur, seconds)
    if rollout.exposure_stops:
        picture = exposed(picture, rollout.exposure_stops, seconds)
    if rollout.overlays:
        picture = overlaid(picture, seconds)
    if rollout.bar:
        # A depth estimator takes the bars for something close to the camera.
        picture, depth = letterboxed(picture, rollout.bar, 0), letterboxed(depth, rollout.bar, BAR_METRES)
    return picture, depth


def _room_after_half_way(room: Room, rollout: Rollout) -> Room:
    match rollout.behaviour:
        case "forgets":
            return make_room(rollout.seed + OTHER_WORLD)
        case "moves_objects" | "repaints_objects":
            return with_changed_boxes(room, rollout.amount, rollout.seed, move=rollout.behaviour == "moves_objects")
        case "moves_walls":
            return with_walls_moved(room, rollout.amount)
    return room


def _scene(room: Room, rollout: Rollout, repaint: int = 0) -> Scene:
    return _scene_of(room.faces(), rollout, repaint)


def _scene_of(faces: list[Face], rollout: Rollout, repaint: int = 0) -> Scene:
    # One texel to a pixel at 4.5 m: sharp on the walls, with little aliasing.
    texels_per_metre = rollout.camera[0, 0] / 4.5
    return Scene(faces, [paint(face.paint_seed + repaint, face.metres, texels_per_metre) for face in faces])


class _Fade:
    """The room with a growing share of each surface painted anew."""

    def __init__(self, room: Room, original: Scene, rollout: Rollout) -> None:
        self.half_life_seconds = rollout.half_life_seconds
        self.original, self.invented = original, _scene(room, rollout, repaint=OTHER_WORLD)
        self.current = Scene(room.faces(), original.textures)
        self.level = 0
        rng = np.random.default_rng([rollout.seed, 4])
        self.lost_at = []
        for face, texture in zip(room.faces(), original.textures, strict=True):
            noise = smooth_noise(rng, face.metres, texture.shape, cell=0.8)
            self.lost_at.append(np.digitize(noise, np.quantile(noise, np.arange(1, FADE_LEVELS) / FADE_LEVELS)))

    def after(self, gap_seconds: float) -> Scene:
        level = round(FADE_LEVELS * (1 - 0.5 ** (gap_seconds / self.half_life_seconds)))
        if level != self.level:
            self.level = level
            layers = zip(self.original.textures, self.invented.textures, self.lost_at, strict=True)
            self.current.textures = [
                cv2.copyTo(new, (lost_at < level).view(np.uint8), old.copy()) for old, new, lost_at in layers
            ]
        return self.current


class _Melt:
    """The room with every surface blended ever further into another. No frame differs much from the one before."""

    def __init__(self, room: Room, original: Scene, rollout: Rollout) -> None:
        self._faces, self._half_life_seconds = room.faces(), rollout.half_life_seconds
        self._layers = list(zip(original.textures, _scene(room, rollout, repaint=OTHER_WORLD).textures, strict=True))

    def after(self, seconds: float) -> Scene:
        kept = 0.5 ** (seconds / self._half_life_seconds)
        return Scene(self._faces, [cv2.addWeighted(old, kept, new, 1 - kept, 0) for old, new in self._layers])
