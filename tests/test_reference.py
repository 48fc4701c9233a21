"""Ground truth: the reference suite against scikit-image and torchmetrics, and --reference under memory_loop."""

import json
import shutil

import cv2
import numpy as np
import pytest
from in_process import command, without_workers  # noqa: F401
from msgspec.structs import replace
from skimage import metrics as skimage_metrics
from support import EVEN, RECALL, decode, details, encode, outcomes

import worldatlas_eval as wa
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.readers.video import Video


@pytest.fixture
def clips(rendered):
    """The frames of a model that forgets, and of its ground truth."""
    return [decode(rendered(behaviour=name)) for name in ("forgets", "perfect")]


@pytest.fixture
def scored(tmp_path, out):
    def score(made, truth, metrics="psnr", rates=(10, 10), **options):
        for name, frames, fps in zip(("model", "truth"), (made, truth), rates, strict=True):
            (tmp_path / name).mkdir(exist_ok=True)
            encode(tmp_path / name / "x.mkv", frames, "ffv1", "bgr0", fps=fps)
        run = wa.score(
            tmp_path / "model", suite="reference", reference=tmp_path / "truth", out=out, metrics=metrics, **options
        )
        return {name.removeprefix("reference_"): result for name, result in run.records()[0].metrics.items()}

    return score


@pytest.fixture
def measured(tmp_path):
    def score(made, truth, metrics="psnr", rates=(10, 10), **changes):
        """As `scored`, in this process."""
        made, truth = (
            str(encode(tmp_path / f"{name}.mkv", frames, "ffv1", "bgr0", fps=fps))
            for name, frames, fps in zip(("made", "truth"), (made, truth), rates, strict=True)
        )
        files = RolloutFiles(made, str(tmp_path), reference=RolloutFiles(truth, str(tmp_path)))
        names = [f"reference_{name}" for name in metrics.split(",")]
        found = outcomes(files, names, sample=Sample(sample_id="x", suite="reference"), **changes)
        return {name.removeprefix("reference_"): replace(one, details=details(one)) for name, one in found.items()}

    return score


def tensor(frames):
    import torch

    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).double() / 255


def test_psnr_and_ssim_are_scikit_images_and_torchmetrics(clips, scored):
    from torchmetrics.functional import image

    truth = clips[1][25:37]
    made = [cv2.GaussianBlur(frame, (0, 0), 1.0) for frame in clips[0][25:37]]
    found = scored(made, truth, "psnr,ssim")
    psnr = [skimage_metrics.peak_signal_noise_ratio(*pair) for pair in zip(truth, made, strict=True)]
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    ssim = [skimage_metrics.structural_similarity(*pair, **options) for pair in zip(truth, made, strict=True)]
    assert (found["psnr"].raw, found["ssim"].raw) == pytest.approx((np.mean(psnr), np.mean(ssim)), abs=1e-5)
    assert found["psnr"].details["curve"]["values"] == pytest.approx(psnr, abs=1e-4)
    assert found["ssim"].details["curve"]["seconds"] == pytest.approx(np.arange(12) / 10)
    both = tensor(made), tensor(truth)
    assert found["psnr"].raw == pytest.approx(image.peak_signal_noise_ratio(*both, 1.0, dim=(1, 2, 3)).item(), abs=1e-4)
    # torchmetrics also counts the border, where it mirrors the frame.
    whole, inner = image.structural_similarity_index_measure(*both, data_range=1.0, return_full_image=True)
    assert found["ssim"].raw == pytest.approx(inner[..., 5:-5, 5:-5].mean().item(), abs=1e-5)
    assert found["ssim"].raw == pytest.approx(whole.item(), abs=0.01)


def test_lpips_is_torchmetrics_on_generated_weights(clips, scored, tmp_path):
    import torch
    from torchmetrics.functional.image.lpips import _LPIPS
    from torchvision.models import alexnet

    torch.manual_seed(0)
    state = alexnet().features.state_dict(prefix="features.")
    torch.save(state, tmp_path / "alexnet.pth")
    theirs = _LPIPS(net="alex", pnet_rand=True).eval()
    theirs.net.load_state_dict({key: state[f"features.{key.partition('.')[2]}"] for key in theirs.net.state_dict()})
    made, truth = (frames[28:34] for frames in clips)
    (tmp_path / "c.yaml").write_text("settings: {lpips_weights: alexnet.pth}")
    found = scored(made, truth, "lpips", config=tmp_path / "c.yaml")["lpips"]
    expected = theirs(tensor(made).float(), tensor(truth).float(), normalize=True).mean().item()
    assert found.raw == pytest.approx(expected, rel=1e-4) and found.normalized == 1 - found.raw and expected > 0.01

    (tmp_path / "alexnet.pth").write_bytes(b"other")
    found = scored(made, truth, "lpips,psnr", config=tmp_path / "c.yaml")
    assert found["lpips"].reason.code == "backend_unavailable" and found["psnr"].raw


def test_dino_is_the_cosine_of_the_class_tokens(clips, scored, fp32):
    from worldatlas_eval.networks.dino import DINO

    made, truth = (frames[40:42] for frames in clips)
    model = fp32.model(DINO, wa.load_config().settings)
    features = np.array(fp32.features(DINO, model, lambda frame: DINO.prepare(frame, None), made + truth))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    assert scored(made, truth, "dino", precision="fp32")["dino"].raw == pytest.approx(
        (features[:2] * features[2:]).sum() / 2, abs=1e-5
    )


def test_revisits_alone_show_the_forgetting_and_the_aligned_measure_forgives_a_shift(clips, scored):
    found = scored(*clips, "ssim,ssim_revisits,aligned,aligned_revisits", rates=(1, 1))
    assert 0.4 < found["aligned"].raw < 0.6 < 1.5 * found["ssim"].raw
    assert max(found["aligned_revisits"].raw, found["ssim_revisits"].raw) < 0.2
    assert min(found["ssim_revisits"].details["curve"]["seconds"]) > 30
    found = scored([np.roll(frame, 4, 1) for frame in clips[1][:20]], clips[1][:20], "ssim,aligned,aligned_revisits")
    assert (
        found["ssim"].raw < 0.4 and found["aligned"].raw > 0.9 and found["aligned_revisits"].reason.code == "no_revisit"
    )


def test_frames_are_paired_by_time(clips, measured):
    truth, noise = clips[1][:41], clips[0][50:55]
    for made, options in (
        (truth[::2], {"rates": (5, 10)}),
        (truth + noise, {}),
        (noise + truth[5:], {"context_frames": 5}),
        (truth[5:], {"context_frames": 5}),
        (truth[:-4], {"context_frames": 5}),
        (truth[4:], {"context_frames": 5}),
        (truth[3:], {}),
    ):
        assert measured(made, truth, **options)["psnr"].raw == 100
    assert measured(truth, truth[::2], rates=(10, 5))["psnr"].details["matched_by"] == "time"
    assert measured(truth[:1] * 3, truth, rates=(1, 20))["psnr"].reason.code == "too_few_frames"
    assert measured(noise + truth[5:-2], truth, context_frames=5)["psnr"].reason.code == "ambiguous_input"
    assert measured(truth[:20], truth)["psnr"].reason.code == "short_video"
    for made in (truth, truth[:-3]):
        assert "--fps 10" in measured(made, truth, rates=(16, 10))["psnr"].reason.message
    assert measured(truth, truth, rates=(16, 10), fps=10)["psnr"].raw == 100


def test_each_sample_may_have_its_own_context(clips, results, tmp_path, out):
    rows = [{"sample_id": name, "context_frames": count} for name, count in (("a", 3), ("b", 6))]
    for folder, frames in ((results, clips[0][50:56] + clips[1][6:12]), (tmp_path / "truth", clips[1][:12])):
        folder.mkdir()
        for name in "ab":
            encode(folder / f"{name}.mkv", [clips[1][0], *frames[1:]], "ffv1", "bgr0")
    (manifest := tmp_path / "manifest.json").write_text(json.dumps(rows))
    run = wa.score(results, suite="reference", reference=tmp_path / "truth", manifest=manifest, out=out, metrics="psnr")
    found = [record.metrics["reference_psnr"] for record in run.records()]
    assert [one.details["frames_compared"] for one in found] == [9, 6] and found[0].raw < found[1].raw == 100


def test_only_frames_of_the_same_moment_are_compared(clips, measured):
    truth = clips[1][:37]
    assert measured(truth, truth[::3], rates=(24, 8))["psnr"].raw == 100
    found = measured(truth[::2], truth[::3], rates=(12, 8))["psnr"]
    assert (found.raw, found.details["frames_compared"]) == (100, 7)


def test_the_given_first_frame_counts_no_more_at_a_lower_rate(clips, measured):
    truth = [np.full((32, 32, 3), 100, np.uint8)] * 13
    made = truth[:1] + [frame + 10 for frame in truth[1:]]
    expected = (100 + 12 * 20 * np.log10(255 / 10)) / 13
    assert [measured(made[::step], truth, rates=(12 // step, 12))["psnr"].raw for step in (1, 3)] == pytest.approx(
        [expected] * 2
    )


def test_one_models_crop_does_not_hold_for_the_reference(clips, measured):
    made, truth = clips[1][:3], clips[1][:3]
    made = [np.hstack([frame[:, :128], other[:, 128:]]) for frame, other in zip(made, clips[0][50:], strict=False)]
    plain, cropped = (measured(made, truth, "aligned", crop=crop)["aligned"].raw for crop in (None, (0, 0, 0.5, 0)))
    assert plain == cropped < 0.7


def test_a_stated_size_crops_the_middle_and_resizes_as_torch_does_without_antialiasing(clips, measured):
    from torch.nn.functional import interpolate

    made, truth = clips[0][50:53], clips[1][50:53]
    small = [interpolate(tensor(one)[..., 56:200], (64, 64), mode="bilinear").numpy() for one in (made, truth)]
    expected = np.mean([skimage_metrics.peak_signal_noise_ratio(*pair) for pair in zip(*small, strict=True)])
    found = measured(made, truth, compare_size=(64, 64))["psnr"]
    assert (found.raw, found.details["size"]) == (pytest.approx(expected, abs=0.02), [64, 64])


def test_every_measure_shares_one_pass_over_the_rollout(clips, measured, monkeypatch):
    passes, play = [], Video.play

    def counted(video, numbers, *rest):
        passes.extend([len(numbers)] * (video.path.stem == "made" and list(numbers) != [0]))
        play(video, numbers, *rest)

    monkeypatch.setattr(Video, "play", counted)
    assert all(one.raw for one in measured(clips[1][:9], clips[1][:9], "psnr,ssim,aligned").values())
    assert passes == [9]


def test_another_size_is_resized_and_recorded(clips, measured):
    truth = clips[1][:4]
    found = measured([frame.repeat(2, 0).repeat(2, 1) for frame in truth], truth)["psnr"]
    assert (found.raw, found.details["resized_from"], found.details["size"]) == (100, [512, 288], [256, 144])


@pytest.mark.usefixtures("without_workers")
def test_the_suite_is_ranked_reported_and_verified_against_one_ground_truth(rendered, results, out):
    for name in ("perfect", "forgets", "relit"):
        (results / name).mkdir(parents=True)
        shutil.copy(rendered(behaviour=name), results / name / "x.mp4")
    options = ("--suite", "reference", "--out", out, "--metrics", "psnr,ssim")
    assert "--reference DIR" in command("score", results, *options).stderr
    assert command("score", results, "--reference", results / "perfect", *options).returncode == 0
    board = wa.leaderboard(out, rank_by="psnr")
    assert {row.model for row in board.models} == {"forgets", "relit"} and board.models[0].metrics[
        "reference_psnr"
    ].raw_mean > 20
    assert f"{board.models[0].metrics['reference_psnr'].raw_mean:.3f}" in wa.report(out).index.read_text()
    lead = board.models[0].metrics["reference_psnr"].raw_mean - board.models[1].metrics["reference_psnr"].raw_mean
    assert f"by {lead:.2f}" in (out / "leaderboard.md").read_text()
    assert wa.audit(out).cases["reference_ssim"] and wa.verify_audit(out).ok
    command("score", results / "relit", "--reference", results / "forgets", *options)
    with pytest.raises(wa.UsageError, match="the reference video of x"):
        wa.leaderboard(out)


@pytest.mark.usefixtures("without_workers")
def test_the_report_films_each_frame_beside_the_truths_at_that_time(scored, tmp_path, out):
    greys = np.broadcast_to(np.arange(20, 220, 10, dtype=np.uint8)[:, None, None, None], (20, 64, 96, 3))
    scored(greys[4:] + 5, greys, context_frames=4)
    assert not list(wa.report(out, pictures="all").index.parent.rglob("*.mp4"))
    with pytest.raises(wa.UsageError, match="--ground-truth"):
        wa.report(out, samples="x", video=True)
    (film,) = wa.report(out, ground_truth=True).index.parent.rglob("film.mp4")
    sides = np.array(decode(film))[:, 100, [100, -100], 0]
    np.testing.assert_allclose(sides, greys[4:, 0, 0, :2] + [0, 5], atol=2)
    assert film.parent.with_suffix(".html").read_text().count("data-shot") == 16
    assert len(wa.report(out, samples="x", video=True, ground_truth=True).videos) == 1
    assert not list(wa.report(out, pictures="none", ground_truth=True).index.parent.rglob("*.mp4"))

    encode(tmp_path / "truth" / "x.mkv", greys[::-1], "ffv1", "bgr0", fps=10)
    assert "The reference has changed" in wa.report(out, samples="x", video=True, ground_truth=True).notices[-1]


@pytest.mark.usefixtures("without_workers")
def test_a_reference_that_is_a_link_out_of_its_folder_is_not_drawn(clips, scored, tmp_path, out):
    scored(*(frames[-4:] for frames in clips))
    (tmp_path / "truth" / "x.mkv").rename(tmp_path / "private.mkv")
    (tmp_path / "truth" / "x.mkv").symlink_to(tmp_path / "private.mkv")
    assert not list(wa.report(out, ground_truth=True).index.parent.rglob("*.mp4"))
    assert list(wa.report(out, pictures_from=tmp_path, ground_truth=True).index.parent.rglob("*.mp4"))


@pytest.mark.usefixtures("without_workers")
def test_under_memory_loop_it_supplies_the_revisits_and_is_the_ceiling(rendered, results, out):
    for scene, models in {
        "hall": {"gt": "perfect", "ours": "forgets", "lazy": "never_returns"},
        "road": {"gt": "never_returns", "ours": "never_returns", "lazy": "frozen"},
    }.items():
        (results / scene).mkdir(parents=True)
        for model, behaviour in models.items():
            shutil.copy(
                rendered("dolly_loop" if scene == "road" else "yaw_loop_180", behaviour, **EVEN),
                results / scene / f"{model}.mp4",
            )
    options = {
        "pattern": "{sample}/{model}.mp4",
        "reference": results / "{sample}" / "gt.mp4",
        "metrics": "recall,following",
    }
    run = wa.score(results, out=out, **options)
    verdicts = {(record.model, record.sample_id): record.verdict for record in run.records()}
    assert (verdicts["ours", "hall"], verdicts["lazy", "hall"], verdicts["ours", "road"]) == (
        "forgot",
        "disobeyed",
        "no revisit",
    )
    assert run.records("ours")[0].metrics[RECALL].details["command_source"] == "reference"
    board = wa.leaderboard(out)
    assert {row.model for row in board.provisional} == {"ours", "lazy"} and board.provisional_ceiling.score > 0.95
    assert board.provisional_ceiling.model == "gt"
    assert "no revisit in 1 sample: road" in board.notes[-1] and "ceiling" in wa.report(out).index.read_text()


def test_memory_loop_allows_for_context_frames_too(rendered):
    frames = decode(rendered(**EVEN))
    found = wa.Scorer("recall,following", context_frames=15).score(frames[15:], 2, reference=frames).as_dict()
    assert found["camera_following"] > 0.9 and found[RECALL] > 0.6
