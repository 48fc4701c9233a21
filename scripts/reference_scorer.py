"""The official metrics, written straight from their definitions, sharing no code with wa-eval.

The parity tests take it as a second opinion, and the benchmark as the speed of a plain implementation.
It trusts its input, which must have WorldAtlas sidecars, and has no texture term.

    python scripts/reference_scorer.py RESULTS [--config worldatlas] > scores.jsonl
"""

import argparse
import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy import spatial, stats

NEAR, FAR = 0.15, 3 * 0.15


@dataclass(frozen=True)
class Revisit:
    earlier: int
    later: int
    seconds: float
    distance: float
    farthest: int | None
    strict: bool


def distance_table(poses, least_scale):
    apart = spatial.distance.squareform(spatial.distance.pdist(poses[:, :3, 3]))
    traces = np.einsum("aij,bij->ab", poses[:, :3, :3], poses[:, :3, :3], optimize=True)
    table = np.degrees(np.arccos(((traces - 1) / 2).clip(-1, 1))) / 180
    if (scale := max(least_scale, apart[0].max())) > 1e-6:
        table += apart / scale
    return table * (1 - np.eye(len(poses)))


def every_revisit(table, frames, fps):
    for later, frame in enumerate(frames):
        allowed = np.flatnonzero(frame - frames >= fps - 1e-9)
        if allowed.size:
            earlier = int(allowed[np.argmin(table[later, allowed])])
            inside = np.arange(earlier + 1, later)
            farthest = int(inside[np.argmax(table[earlier, inside])]) if inside.size else None
            strict = table[later, earlier] <= NEAR and farthest is not None and table[earlier, farthest] >= FAR
            yield Revisit(earlier, later, (frame - frames[earlier]) / fps, table[later, earlier], farthest, strict)


def scored_revisits(revisits, most):
    by_gap = sorted(revisits, key=lambda revisit: revisit.seconds)
    if len(by_gap) <= most:
        return by_gap
    seconds = np.array([revisit.seconds for revisit in by_gap])
    numbers = np.floor((seconds - seconds[0]) / max(seconds[-1] - seconds[0], 1e-8) * most).clip(max=most - 1)
    buckets = [[by_gap[place] for place in np.flatnonzero(numbers == number)] for number in range(1, most - 1)]
    closest = [min(bucket, key=lambda revisit: revisit.distance) for bucket in buckets if bucket]
    return [by_gap[0], *closest, by_gap[-1]]


def evenly(values, most):
    return values[np.round(np.linspace(0, len(values) - 1, min(most, len(values)))).astype(int)]


def segment_cloud(rows, depth, mask, poses, cameras):
    points, depths = [], []
    for row in evenly(np.array(rows), 8):
        pixels = evenly(np.argwhere(mask[row] & np.isfinite(depth[row]) & (depth[row] > 0)), 4096)
        z = depth[row][tuple(pixels.T)].astype(float)
        in_camera = np.linalg.solve(cameras[row], np.stack([pixels[:, 1] * z, pixels[:, 0] * z, z]))
        points.append((poses[row] @ np.vstack([in_camera, np.ones_like(z)]))[:3].T)
        depths.append(z)
    return np.vstack(points), np.hstack(depths)


def box_diagonal(points):
    return math.dist(points.min(axis=0), points.max(axis=0))


def overlap_f1(observation, revisit):
    tree, rotation_type = spatial.KDTree(observation), spatial.transform.Rotation
    rotation, translation, errors = rotation_type.identity(), np.zeros(3), [math.inf]
    while len(errors) <= 20 and not (len(errors) > 1 and abs(errors[-1] - errors[-2]) <= 1e-5):
        distances, partners = tree.query(rotation.apply(revisit) + translation, workers=-1)
        closest = distances.argsort()[: math.ceil(0.8 * len(revisit))]
        source, target = revisit[closest], observation[partners[closest]]
        rotation, _ = rotation_type.align_vectors(target - target.mean(axis=0), source - source.mean(axis=0))
        translation = target.mean(axis=0) - rotation.apply(source.mean(axis=0))
        errors.append(distances[closest].mean())
    if math.degrees(rotation.magnitude()) <= 10 and math.hypot(*translation) <= box_diagonal(observation) / 10:
        revisit = rotation.apply(revisit) + translation
    threshold = box_diagonal(np.vstack([observation, revisit])) / 50
    found = [spatial.KDTree(revisit).query(observation, workers=-1)[0], tree.query(revisit, workers=-1)[0]]
    return float(stats.hmean([(distances < threshold).mean() for distances in found]))


def read_frames(path, numbers):
    capture, frames = cv2.VideoCapture(str(path)), {}
    for number in range(max(numbers) + 1):
        capture.grab()
        if number in numbers:
            frames[number] = capture.retrieve()[1][..., ::-1].copy()
    return frames


@cache
def original_dinov2():
    import transformers

    name = "facebook/dinov2-base"
    prepare = transformers.AutoImageProcessor.from_pretrained(name, use_fast=True)  # torchvision's, and not Pillow's
    return prepare, transformers.Dinov2Model.from_pretrained(name)


def class_tokens(pictures):
    import torch

    prepare, network = original_dinov2()
    with torch.no_grad():
        return network(prepare(pictures, return_tensors="pt").pixel_values).last_hidden_state[:, 0].double().numpy()


def structural_similarity(x, y):
    window = cv2.getGaussianKernel(11, 1.5)
    x, y = np.float32(x), np.float32(y)
    ex, ey, exx, eyy, exy = (cv2.sepFilter2D(image, -1, window, window) for image in (x, y, x * x, y * y, x * y))
    c1, c2 = 2.55**2, 7.65**2
    above = (2 * ex * ey + c1) * (2 * (exy - ex * ey) + c2)
    below = (ex**2 + ey**2 + c1) * (exx - ex**2 + eyy - ey**2 + c2)
    return max(float((above / below).mean(dtype=float)), 0.0)


def rendering(x, y):
    before, after = (cv2.cvtColor(image, cv2.COLOR_RGB2Lab).reshape(-1, 3).mean(axis=0) for image in (x, y))
    return np.mean([math.exp(-abs(before[0] - after[0]) / 2.55 / 6), math.exp(-math.dist(before[1:], after[1:]) / 8)])


def matched_pixels(x, y):
    """Homogeneous pixels in each frame, as columns, and the first frame's number of keypoints."""
    sift = cv2.SIFT.create()
    in_x, described_x = sift.detectAndCompute(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), None)
    in_y, described_y = sift.detectAndCompute(cv2.cvtColor(y, cv2.COLOR_RGB2GRAY), None)
    good = []
    if len(in_x) > 1 and len(in_y) > 1:
        for best, second in cv2.BFMatcher(cv2.NORM_L2).knnMatch(described_x, described_y, 2):
            if best.distance < 0.75 * second.distance:
                good.append((best.distance, best.queryIdx, *in_x[best.queryIdx].pt, 1, *in_y[best.trainIdx].pt, 1))
    columns = np.reshape(sorted(good)[:400], (-1, 8)).T
    return columns[2:5], columns[5:], len(in_x)


def closure(x, y, pose_x, pose_y, camera_x, camera_y, published):
    p, q, keypoints = matched_pixels(x, y)
    if p.shape[1] < 12:
        return 0.0 if keypoints >= 100 and not published else None
    zoom = 1 if published else 1280 / x.shape[1]

    def off(predicted, observed):
        return zoom * np.linalg.norm(predicted / predicted[2] - observed, axis=0)

    relative = np.linalg.solve(pose_y, pose_x)
    rotation, baseline = relative[:3, :3], relative[:3, 3]
    at_infinity = camera_y @ rotation @ np.linalg.inv(camera_x)
    forward, backward = at_infinity @ p, np.linalg.solve(at_infinity, q)
    facing = np.minimum(forward[2], backward[2]) > 1e-9
    turn = parallax = None
    if facing.sum() >= 12:
        turn = math.exp(-np.median(np.mean([off(forward, q), off(backward, p)], axis=0)[facing]) / 8)
    if moved := np.linalg.norm(baseline) > 1e-6:
        # A point's epipolar line joins the epipole to its image at infinity.
        lines_y = np.cross(camera_y @ baseline, forward, axis=0)
        lines_x = np.cross(camera_x @ rotation.T @ baseline, backward, axis=0)
        from_lines = [abs((line * at).sum(axis=0)) / np.hypot(*line[:2]) for line, at in ((lines_y, q), (lines_x, p))]
        project_x, project_y = camera_x @ np.linalg.inv(pose_x)[:3], camera_y @ np.linalg.inv(pose_y)[:3]
        views = ((project_x, p), (project_y, q))
        equations = [np.outer(at[axis], matrix[2]) - matrix[axis] for matrix, at in views for axis in (0, 1)]
        solutions = np.linalg.svd(np.stack(equations, axis=1))[2][:, -1].T
        if (finite := abs(solutions[3]) > 1e-9).sum() >= 12:
            seen = [matrix @ (solutions[:, finite] / solutions[3, finite]) for matrix, _ in views]
            reprojection = np.mean([np.median(off(seen[0], p[:, finite])), np.median(off(seen[1], q[:, finite]))])
            epipolar = zoom * np.median(np.mean(from_lines, axis=0))
            in_front = (np.minimum(seen[0][2], seen[1][2]) > 1e-9).sum() / p.shape[1]
            parallax = in_front * np.mean([math.exp(-epipolar / 4), math.exp(-reprojection / 8)])
    if published:
        return parallax if moved else turn
    return max(score for score in (turn, parallax, 0.0) if score is not None)


def half_life(seconds, scores):
    seconds, scores = np.array(seconds), np.array(scores)
    if len(scores) < 5 or len(set(seconds)) < 2 or scores.max() - scores.min() < 0.02:
        return None
    ceiling, fits = scores.min() - 1e-6, {}

    def try_floors(low, high):
        for floor in np.linspace(max(low, 0), min(high, ceiling), 41):
            line = stats.linregress(seconds, np.log(scores - floor))
            if line.slope < 0 and 1 / -line.slope <= 10 * (seconds.max() - seconds.min()):
                missed = scores - floor - np.exp(line.intercept + line.slope * seconds)
                fits[1 - missed @ missed / ((scores - scores.mean()) ** 2).sum()] = floor, math.log(2) / -line.slope

    try_floors(0, ceiling)
    if not fits:
        return None
    floor = fits[max(fits)][0]
    try_floors(floor - ceiling / 40, floor + ceiling / 40)
    return min(fits[max(fits)][1] / 60, 1.0) if max(fits) >= 0.3 else None


def score_video(path, published=False, most_pairs=24, with_consistency=False, embed=class_tokens):
    folder = path.parent / "annotations_vipe" / f"{path.stem}_vipe_ann"
    poses, cameras = np.load(folder / "poses_c2w.npy").astype(float), np.load(folder / "intrinsics.npy").astype(float)
    numbers, depth = np.load(folder / "frame_indices.npy"), np.load(folder / "depth_metric.npy", mmap_mode="r")
    mask, capture = np.load(folder / "depth_valid_mask.npz")["mask"], cv2.VideoCapture(str(path))

    table = distance_table(poses, 0 if published else np.quantile(depth[0][mask[0]], 0.25) / 4)
    revisits = list(every_revisit(table, numbers, capture.get(cv2.CAP_PROP_FPS)))
    strict = [revisit for revisit in revisits if revisit.strict]
    gate = bool(strict) and bool(table[0].max() >= FAR)
    chosen = scored_revisits(strict or revisits, most_pairs)

    episodes = [
        (-one.seconds, one.earlier, one.later, one.farthest) for one in strict if one.farthest > one.earlier + 1
    ]
    _, start, end, cut = min(episodes) if episodes else (0, 0, len(poses) - 1, len(poses) // 2)
    segments = [segment_cloud(rows, depth, mask, poses, cameras) for rows in (range(start, cut), range(cut, end + 1))]
    limit = math.inf if published else 20 * np.quantile(np.hstack([z for _, z in segments]), 0.25)
    scene = overlap_f1(*(points[z <= limit] for points, z in segments)) if episodes or not gate else None

    pairs = [(numbers[revisit.earlier], numbers[revisit.later]) for revisit in chosen]
    samples = evenly(np.arange(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))), 12)
    probes = [samples[round(share * (len(samples) - 1))] for share in (0, 0.25, 0.5, 0.75, 1)] * with_consistency
    frames = read_frames(path, {*np.ravel(pairs), *probes})
    tokens = dict(zip(frames, embed(list(frames.values())), strict=True))

    def alike(a, b):
        return 1 - spatial.distance.cosine(tokens[a], tokens[b]) / 2

    fidelities = [0.7 * alike(a, b) + 0.3 * structural_similarity(frames[a], frames[b]) for a, b in pairs]
    closures = [
        closure(frames[a], frames[b], *poses[[one.earlier, one.later]], *cameras[[one.earlier, one.later]], published)
        for one, (a, b) in zip(chosen, pairs, strict=True)
    ]
    closures = [score for score in closures if score is not None]
    scores = {
        "memory_return_gate": float(gate),
        "memory_revisit_fidelity": np.mean(fidelities),
        "memory_scene_f1": scene,
        "memory_geometric_closure": np.mean(closures) if closures else None,
        "memory_rendering_recovery": np.mean([rendering(frames[a], frames[b]) for a, b in pairs]),
        "memory_half_life": half_life([revisit.seconds for revisit in chosen], fidelities),
    }
    if with_consistency:
        first, *middle, last = probes
        error = np.square((frames[first].astype(float) - frames[last]) / 255).mean()
        parts = [alike(first, last), structural_similarity(frames[first], frames[last]), max(1 - error / 0.08, 0)]
        progress = np.interp(1 - np.mean([alike(first, number) for number in middle]), [0.03, 0.18], [0.65, 1])
        scores["memory_revisit_consistency"] = np.dot(parts, [0.55, 0.25, 0.2]) * progress
    return {
        "sample_id": path.stem,
        "scores": scores,
        "pairs": [[revisit.earlier, revisit.later] for revisit in chosen],
        "pair_source": "pose_revisit" if strict else "nearest_pose_fallback",
        "split_source": "longest_supported_revisit_episode" if episodes else "temporal_midpoint_fallback",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--config", choices=("default", "worldatlas"), default="default")
    options = parser.parse_args()
    for video in sorted(options.results.glob("[!.]*.mp4")):
        print(json.dumps(score_video(video, published=options.config == "worldatlas")))
