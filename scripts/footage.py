"""Scores public footage, and prints the real-footage tables of docs/validity.md.

CLONES holds a clone of each repository in SOURCES, under the repository's name. Files are read with `git show`
at the commits named here. The labels are model-labelled from contact sheets, or are the source's own claim.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.spatial.transform import Rotation, Slerp
from validity import shown, table

import worldatlas_eval as wa
from worldatlas_eval.core.registry import metrics_of, title_of

SOURCES = {
    "WorldMark": ("AlayaLab/WorldMark", "26f33a8", "docs/static/videos/examples/{}.mp4"),
    "UCM": ("HumanAIGC/ucm-webpage", "6843368", "video/{}.mp4"),
    "WorldMem": ("xizaoqu/xizaoqu.github.io", "ae1573e", "worldmem/resources/{}.mp4"),
    "Memory Forcing": ("Junchao-cs/MemoryForcing-demo", "8cb9db9", "static/highlight_compare/{}.mp4"),
    "GIM-World": ("gim-world/gim-world.github.io", "17c09f4", "static/videos/compare/{}.mp4"),
    "MemoBench": ("MemoBench-Team/memobench-team.github.io", "dc4ee30", "videos/{}.mp4"),
    "WRBench": ("JinPLu/WRBench", "629595d", "docs/videos/{}.mp4"),
    "Echo-Memory": ("Echo-Team-Joy-Future-Academy-JD/Echo-Memory", "a984636", "assets/{}.mp4"),
    "SEVA": ("stable-virtual-camera/stable-virtual-camera.github.io", "597b862", "assets/gallery/{}.mp4"),
    "WBench": ("meituan-longcat/WBench", "0f2b163", "video/metric_compare/consistency/spatial/{}.mp4"),
    "TUM RGB-D": ("jmstark/gpu_odometry", "aec7c85", "data/{}"),
}
# A star marks what was set aside while recall was designed.
CLIPS = {
    ("WorldMark", "remembers"): "m6_good m7_good* m2_good",
    ("UCM", "remembers"): "cycle/59_ucm cycle/81_ucm* cycle/93_ucm demo/0002_gen demo/0003_gen* demo/0005_gen "
    "demo/0009_gen demo/0010_gen*",
    ("WorldMem", "remembers"): "w_mem_gen success2",
    ("WorldMark", "loses the scene"): "m1_bad m2_bad* m4_bad m4_good m6_bad* m8_bad",
    ("WorldMem", "loses the scene"): "wo_mem_gen failure_consistency*",
    ("WorldMark", "a similar room"): "m1_good",
    ("WorldMark", "hardly moves"): "m8_good",
    ("Memory Forcing", "with memory"): "video2",
    ("Memory Forcing", "without"): "video1",
}
# Most of these last a few seconds, and have people or animals, or fall apart.
HARD_CLIPS = {
    ("MemoBench", "remembers"): "CityPark_006_lingbot CityPark_006_wan CityPark_006_fantasyworld* Real_007_lingbot* "
    "Real_007_wan Real_007_svc Real_024_lingbot Real_024_svc* Nordic_005_svc*",
    ("WRBench", "remembers"): "case_a_yaw_rl case_b_inspatio case_c_wanfun* case_d_inspatio "
    "cat_expected_inspatio_yaw_rl60 cat_reobs_worldplay_yaw_rl60*",
    ("SEVA", "remembers"): "pexel_000000066_orbit",
    ("MemoBench", "falls apart"): "CityPark_006_matrixgame Nordic_005_matrixgame ZenGarden_009_matrixgame* "
    "Barnyard_001_wan HongKong_001_wan* HongKong_001_fantasyworld* Japanese_Street_005_wan",
    ("WBench", "falls apart"): "gamecraft",
    ("MemoBench", "makes no revisit"): "Nordic_005_fantasyworld HongKong_001_lingbot",
    ("Echo-Memory", "makes no revisit"): "paper_videos/context_k1_replay_gt "
    "ood_ssm_cases/blockwise_ssm/revisit_gen_only",
    ("MemoBench", "partly remembers"): "CityPark_006_svc* Real_024_matrixgame",
    ("WRBench", "partly remembers"): "case_b_spatia",
    ("Echo-Memory", "partly remembers"): "ood_ssm_cases/legacy_videossm/revisit_gen_only",
}
GIM_SCENES = ("1st_30", "1st_34*", "1st_43", "1st_62", "3rd_178*", "3rd_195")
GIM_METHODS = ("gt", "ours", "cam", "framepack", "ssm")
GIM_COLUMNS = ["Scene", *(f"`{one}`" for one in GIM_METHODS)]
RECALL, FOLLOWING = "memory_recall", "camera_following"
SHOWN = [
    RECALL,
    *(
        f"memory_{name}"
        for name in (
            "return_gate",
            "revisit_fidelity",
            "geometric_closure",
            "rendering_recovery",
            "half_life",
            "revisit_consistency",
            "aligned_fidelity",
        )
    ),
]


def fetched(clones, source, name):
    repository, commit, pattern = SOURCES[source]
    command = ["git", "-C", clones / repository.partition("/")[2], "show", f"{commit}:{pattern.format(name)}"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def stem(name):
    return name.rstrip("*").replace("/", "-")


def placed(options, source, name, model):
    video = options.folder / "results" / model / f"{stem(name)}.mp4"
    if not video.exists():
        video.parent.mkdir(parents=True, exist_ok=True)
        video.write_bytes(fetched(options.clones, source, name.rstrip("*")))
    return video


def filmed_room(options):
    """TUM's fr1/rpy as a rollout: its frames as H.264, with motion-capture poses and measured depth."""
    video = options.folder / "results" / "filmed" / "fr1_rpy.mp4"
    if video.exists():
        return video
    video.parent.mkdir(parents=True, exist_ok=True)

    def listed(name):
        rows = np.array(
            [
                line.split()
                for line in fetched(options.clones, "TUM RGB-D", name).decode().splitlines()
                if line[0] != "#"
            ]
        )
        return rows[:, 0].astype(float), rows[:, 1:]

    def picture(name):
        return cv2.imdecode(np.frombuffer(fetched(options.clones, "TUM RGB-D", name), np.uint8), cv2.IMREAD_UNCHANGED)

    (times, frames), (depth_times, depths), (pose_times, track) = map(
        listed, ("rgb.txt", "depth.txt", "groundtruth.txt")
    )
    track, poses = track.astype(float), np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = Slerp(pose_times, Rotation.from_quat(track[:, 3:]))(times.clip(max=pose_times[-1])).as_matrix()
    poses[:, :3, 3] = np.transpose([np.interp(times, pose_times, axis) for axis in track[:, :3].T])
    nearest = np.abs(depth_times - times[:, None]).argmin(axis=1)
    np.save(video.with_name("fr1_rpy_poses_c2w.npy"), poses)
    np.save(video.with_name("fr1_rpy_intrinsics.npy"), [517.3, 516.5, 318.6, 255.3])
    np.save(
        video.with_name("fr1_rpy_depth_metric.npy"),
        [picture(name)[::2, ::2] / np.float32(5000) for name in depths[nearest, 0]],
    )
    with av.open(str(video), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": "18", "preset": "veryfast"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 640, 480, "yuv420p"
        for name in frames[:, 0]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(name), format="bgr24")))
        container.mux(stream.encode())
    return video


def scored(options, folder, **more):
    run = wa.score(folder, out=options.folder / "out", **more)
    if not run.ok:
        sys.exit(next(problem.message for problem in run.problems if problem.is_failure))
    return {record.sample_id: record.metrics for record in run.records()}


def clips(options):
    listed = [(source, label, name) for (source, label), names in CLIPS.items() for name in names.split()]
    videos = [placed(options, source, name, "generated") for source, _, name in listed]
    # Recall is the same with or without --estimate-poses, which the other columns need.
    scores = scored(options, videos[0].parent, metrics=options.metrics, estimate_poses=options.metrics != [RECALL])
    scores |= scored(options, filmed_room(options).parent, metrics=options.metrics)
    rows = []
    for source, label, name in [*listed, ("TUM RGB-D", "filmed, and unchanged", "fr1/rpy")]:
        results = scores.get(stem(name)) or scores["fr1_rpy"]
        cells = [shown(results, one) for one in options.metrics]
        rows.append([source, f"`{name.rstrip('*')}`{' (set aside)' * name.endswith('*')}", label, *cells])
    table("Clips", ["Source", "Clip", "Label", *map(title_of, options.metrics)], rows)


def hard_clips(options):
    listed = [(source, label, name) for (source, label), names in HARD_CLIPS.items() for name in names.split()]
    videos = [placed(options, source, name, "hard") for source, _, name in listed]
    run = wa.score(videos[0].parent, out=options.folder / "out-hard", metrics=RECALL)
    records, rows = {record.sample_id: record for record in run.records()}, []
    for source, label, name in listed:
        record = records[stem(name)]
        result, clip = record.metrics[RECALL], f"`{name.rstrip('*')}`{' (set aside)' * name.endswith('*')}"
        tested = (result.details.get(key) for key in ("share_that_returned", "seconds_out_of_view", "share_moving"))
        rows.append([source, clip, label, record.verdict, result.raw, *tested])
    columns = ["Source", "Clip", "Label", "Verdict", "Recall", "Came back", "Away (s)", "Moving"]
    table("Short clips, with subjects or a collapse", columns, rows)


def commanded(options):
    """WorldMark's clips were all told to go out and back."""
    names = [
        (label, name) for (source, label), listed in CLIPS.items() for name in listed.split() if source == "WorldMark"
    ]
    videos = [placed(options, "WorldMark", name, "worldmark") for _, name in names]
    run = wa.score(
        videos[0].parent, out=options.folder / "out-commanded", metrics=[RECALL, FOLLOWING], loop="out_and_back"
    )
    records = {record.sample_id: record for record in run.records()}
    rows = [
        [f"`{stem(name)}`", label, *(one := records[stem(name)]).as_dict().values(), one.verdict]
        for label, name in names
    ]
    table("With --loop out_and_back", ["Clip", "Label", "Recall", "Following", "Verdict"], rows)


def _by_scene(run):
    found = {(record.sample_id, record.model): record.metrics[RECALL].raw for record in run.records()}
    return [[f"`{stem(scene)}`", *(found[stem(scene), method] for method in GIM_METHODS)] for scene in GIM_SCENES]


def gim_world(options):
    for scene in GIM_SCENES:
        for method in GIM_METHODS:
            placed(options, "GIM-World", f"{scene.rstrip('*')}/{method}", "gim")
    folder = options.folder / "results" / "gim"
    run = wa.score(folder, out=options.folder / "out-gim-bare", metrics=RECALL, pattern="{sample}-{model}.mp4")
    rows = _by_scene(run)
    board = {row.model: row.score_bounds[0] for row in wa.leaderboard(run.out).provisional}
    table("GIM-World, recall with no options", GIM_COLUMNS, [*rows, ["Ranked by", *map(board.get, GIM_METHODS)]])

    inputs = {"pattern": "{sample}-{model}.mp4", "reference": folder / "{sample}-gt.mp4"}
    run = wa.score(folder, out=options.folder / "out-gim", metrics=[RECALL, FOLLOWING], **inputs)
    rows = _by_scene(run)
    for name in (RECALL, FOLLOWING):
        rows.append(
            [f"Mean {title_of(name).lower()}", *(run.summaries[method].metrics[name].mean for method in GIM_METHODS)]
        )
    table("GIM-World, recall with --reference", GIM_COLUMNS, rows)

    metrics = [name for name in metrics_of("reference") if "lpips" not in name]
    run = wa.score(folder, suite="reference", out=options.folder / "out-reference", metrics=metrics, **inputs)
    rows = [
        [f"`{method}`", *(f"{run.summaries[method].metrics[name].raw_mean:.3f}" for name in metrics)]
        for method in GIM_METHODS[1:]
    ]
    table("GIM-World, the reference suite", ["Method", *map(title_of, metrics)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument(
        "--folder", type=Path, default=Path("wa-eval-bench/footage"), help="where clips and scores are kept"
    )
    parser.add_argument("--recall-only", dest="metrics", action="store_const", const=[RECALL], default=SHOWN)
    options = parser.parse_args()
    table(
        "Sources", ["Source", "Repository on GitHub", "Commit"], [[name, *found[:2]] for name, found in SOURCES.items()]
    )
    clips(options)
    hard_clips(options)
    commanded(options)
    gim_world(options)
