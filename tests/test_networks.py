import numpy as np
import pytest
import skimage.data
import torch
import torchvision
from safetensors.torch import save_file
from support import CONSISTENCY, RENDERING, details, one
from torchvision.transforms import v2

from worldatlas_eval import analyze_memory_rollout
from worldatlas_eval.core.errors import NotApplicable, UsageError
from worldatlas_eval.core.hardware import cpu_has_int8
from worldatlas_eval.imaging import appearance, matching, ssim
from worldatlas_eval.networks import devices, offload
from worldatlas_eval.rollout.resources import Services

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
PHOTOS = [skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()[:, :301]]


def similarities(embeddings):
    return [appearance.dino_similarity(embeddings[0], other) for other in embeddings[1:]]


@pytest.mark.parametrize("size", [(1280, 704), (828, 474), (320, 180), (481, 854), (256, 256)])
def test_the_crop_equals_torchvisions(size):
    frame = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    resized = v2.Resize(256, v2.InterpolationMode.BICUBIC)(torch.from_numpy(frame).permute(2, 0, 1))
    top, left = ((side - 224) // 2 for side in resized.shape[1:])
    expected = resized[:, top : top + 224, left : left + 224].permute(1, 2, 0)
    np.testing.assert_array_equal(appearance.dino_crop(frame), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_embeddings_equal_the_original_models(dino_weights, device):
    import reference_scorer

    crops, expected = [appearance.dino_crop(photo) for photo in PHOTOS], reference_scorer.class_tokens(PHOTOS)
    np.testing.assert_allclose(Services(device, "fp32").start("dino", crops)(), expected, atol=2e-3)
    automatic = Services(device, "auto")
    together = automatic.start("dino", crops)()
    assert similarities(together) == pytest.approx(similarities(expected), abs=0.003)
    np.testing.assert_array_equal(automatic.start("dino", crops[1:2])()[0], together[1])


@pytest.mark.parametrize("device", DEVICES)
def test_the_torch_kernels_equal_the_numpy_ones(device):
    left, right, _ = skimage.data.stereo_motorcycle()
    assert offload.mean_ssim(left, right, torch.device(device)) == pytest.approx(ssim.mean_ssim(left, right), abs=1e-5)
    a, b = (matching.sift_features(picture).descriptors for picture in (left, right))
    tensors = [torch.tensor(descriptors, device=device) for descriptors in (a, b)]
    np.testing.assert_array_equal(matching.two_nearest(*tensors, torch).cpu(), matching.two_nearest(a, b))
    if device == "cuda" or cpu_has_int8():
        for queries, candidates in ((a, b), (a[:3], b[:2])):
            found = offload.two_nearest(queries, candidates, torch.device(device))
            np.testing.assert_array_equal(found, matching.two_nearest(queries, candidates))


def test_running_out_of_memory_shrinks_the_batch():
    def network(batch, fits=4):
        if len(batch) > fits:
            raise torch.OutOfMemoryError
        return [2 * item for item in batch]

    device = devices.Device(CPU, torch.float32, batch=16)
    assert device._in_batches(network, list(range(9))) == list(range(0, 18, 2))
    with pytest.raises(NotApplicable, match="too little free memory"):
        device._in_batches(lambda batch: network(batch, fits=0), [1])


def test_every_gpu_is_used_unless_one_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (8 - gpu.index, 0))
    runtimes = [devices.Devices(request).runtime for request in ("auto", "cuda:0", "cuda:1")]
    found = [(runtime.device, runtime.precision) for runtime in runtimes]
    assert found == [("cuda:0,cuda:1", "fp32"), ("cuda:0", "bf16"), ("cuda:1", "fp32")]
    with pytest.raises(UsageError, match="sees 2 CUDA devices"):
        devices.Devices("cuda:2")


def test_the_texture_term_equals_a_plain_torchvision_one(rendered, tmp_path):
    torch.manual_seed(0)
    layers = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"])[:11]
    save_file({f"features.{name}": 3 * tensor for name, tensor in layers.state_dict().items()}, tmp_path / "vgg")
    layers.load_state_dict({name: 3 * tensor for name, tensor in layers.state_dict().items()})
    video = rendered(behaviour="forgets")
    options = {"texture_weights": str(tmp_path / "vgg"), "texture_size": 64, "max_scored_pairs": 2}
    pair = details(one(video, RENDERING, config="worldatlas", **options))["per_pair"][-1]

    prepare = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Resize(64)])
    normalize = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    frames = analyze_memory_rollout(video).video.read([pair["first_frame"], pair["revisit_frame"]])
    batch, distance = torch.stack([normalize(prepare(frame.rgb())) for frame in frames.values()]), 0
    for stop in (1, 3, 6, 8, 11):
        maps = layers[:stop](batch).detach()
        grams = torch.einsum("bchw,bdhw->bcd", maps, maps) / maps[0].numel()
        distance += float(torch.nn.functional.mse_loss(*grams))
    assert 0.05 < pair["texture_score"] < 0.9999
    assert -0.002 * np.log(pair["texture_score"]) == pytest.approx(distance, rel=1e-3)
    assert pair["score"] == pytest.approx((pair["lightness_score"] + pair["chroma_score"] + pair["texture_score"]) / 3)


def test_weights_that_cannot_load_are_named_and_never_replaced_by_another_formula(rendered, tmp_path):
    (tmp_path / "wrong").write_bytes(b"not weights")
    for name in ("wrong", "absent"):
        outcome = one(rendered(), RENDERING, config="worldatlas", texture_weights=str(tmp_path / name))
        assert (outcome.raw, outcome.reason.code) == (None, "backend_unavailable")
        assert name in outcome.reason.message and "--texture-weights" in outcome.reason.message


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_empty_features_are_a_failure_and_no_score(rendered, value):
    class Broken(Services):
        def start(self, task, items, weights_file=None):
            return lambda: [np.full(768, value)] * len(items)

    outcome = one(rendered(), CONSISTENCY, services=Broken())
    assert (outcome.raw, outcome.reason.code) == (None, "backend_failed")
    assert "all-zero" in outcome.reason.message and rendered().name in outcome.reason.message
