import dataclasses
import gc
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
import torch
import torchvision
from safetensors.torch import save_file
from support import CONSISTENCY, RENDERING, details, one, settings
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.transforms import v2

from worldatlas_eval import Network, Scorer, analyze_memory_rollout
from worldatlas_eval.core.errors import NotApplicable, UsageError
from worldatlas_eval.imaging import appearance, matching, ssim
from worldatlas_eval.networks import kernels
from worldatlas_eval.networks.device import Device, usable_devices
from worldatlas_eval.networks.dino import DINO, central_crop, model
from worldatlas_eval.networks.tensors import exact_convolutions
from worldatlas_eval.readers.frames import Frame
from worldatlas_eval.rollout.resources import Resources

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
PHOTOS = [skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()[:, :301]]


def embedded(resources, photos):
    return resources.features(DINO, resources.model(DINO, settings()), lambda photo: DINO.prepare(photo, None), photos)


def similarities(embeddings):
    return [appearance.cosine_similarity(embeddings[0], other) for other in embeddings[1:]]


@pytest.mark.parametrize("size", [(1280, 704), (828, 474), (320, 180), (481, 854), (256, 256)])
def test_the_crop_equals_torchvisions(size):
    frame = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    resized = v2.Resize(256, v2.InterpolationMode.BICUBIC)(torch.from_numpy(frame).permute(2, 0, 1))
    top, left = ((side - 224) // 2 for side in resized.shape[1:])
    expected = resized[:, top : top + 224, left : left + 224].permute(1, 2, 0)
    np.testing.assert_array_equal(central_crop(frame), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_embeddings_equal_the_original_models(dino_weights, device):
    import reference_scorer

    expected = reference_scorer.class_tokens(PHOTOS)
    np.testing.assert_allclose(embedded(Resources(device, "fp32"), PHOTOS), expected, atol=2e-3)
    automatic = Resources(device, "auto")
    together = embedded(automatic, PHOTOS)
    assert similarities(together) == pytest.approx(similarities(expected), abs=0.003)
    np.testing.assert_array_equal(embedded(automatic, PHOTOS[1:2])[0], together[1])


def test_a_torch_without_its_private_operators_gives_the_same(fp32, monkeypatch):
    expected = embedded(fp32, PHOTOS[:1])
    a, b = (matching.sift_features(photo[..., 1]).descriptors for photo in PHOTOS[:2])
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.delattr(torch, "_int_mm")
    plain = Resources("cpu", "fp32")
    assert not model.can_pack_weights()
    np.testing.assert_allclose(embedded(plain, PHOTOS[:1]), expected, atol=1e-3)
    np.testing.assert_array_equal(plain.two_nearest(a, b), matching.two_nearest(a, b))


@pytest.mark.parametrize("device", DEVICES)
def test_the_torch_kernels_equal_the_numpy_ones(device):
    left, right, _ = skimage.data.stereo_motorcycle()
    found = kernels.ssim_map(left, right, torch.device(device))
    assert found.mean(dtype=float) == pytest.approx(ssim.ssim_map(left, right).mean(dtype=float), abs=1e-5)
    a, b = (matching.sift_features(picture[..., 1]).descriptors for picture in (left, right))
    tensors = [torch.tensor(descriptors, device=device) for descriptors in (a, b)]
    np.testing.assert_array_equal(matching.two_nearest(*tensors, torch).cpu(), matching.two_nearest(a, b))
    for queries, candidates in ((a, b), (a[:3], b[:2])):
        found = kernels.two_nearest(queries, candidates, torch.device(device))
        np.testing.assert_array_equal(found, matching.two_nearest(queries, candidates))


def test_running_out_of_memory_shrinks_the_batch():
    def doubled(batch, fits=4):
        if len(batch) > fits:
            raise torch.cuda.OutOfMemoryError
        return [2 * item for item in batch]

    device, network = Device("cpu"), Network(name="doubling", title="", load=None, prepare=None, cpu_batch=16)
    assert device.run(network, doubled, list(range(9))) == list(range(0, 18, 2))
    with pytest.raises(NotApplicable, match="too little free memory"):
        device.run(network, lambda batch: doubled(batch, fits=0), [1])


def test_a_cuda_error_at_load_is_not_blamed_on_the_weights():
    def load(*_):
        raise RuntimeError("CUDA error: device busy")

    with pytest.raises(NotApplicable, match="device busy") as failure:
        Device("cpu").load(dataclasses.replace(DINO, load=load), None)
    assert failure.value.code == "backend_failed" and "weights" not in failure.value.message


@pytest.fixture
def gpus(monkeypatch):
    def pretend(*capabilities):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: capabilities[gpu.index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "V100")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "compute_120"])

    return pretend


def test_every_gpu_is_used_unless_one_is_named(gpus):
    gpus((8, 6), (7, 5))
    chosen = [
        Device(request, place=place) for request, place in (("auto", 2), ("auto", 3), ("cuda:0", 1), ("cuda:1", 0))
    ]
    found = [(str(one.device), one.precision(DINO)) for one in chosen]
    assert found == [("cuda:0", "fp32"), ("cuda:1", "fp32"), ("cuda:0", "bf16"), ("cuda:1", "fp32")]
    with pytest.raises(UsageError, match="sees 2 CUDA devices"):
        Device("cuda:2")


def test_a_gpu_that_torch_has_no_kernels_for_is_passed_over_and_named(gpus):
    gpus((7, 0))
    (device,), (notice,) = usable_devices("auto")
    assert device.type == "cpu" and "no kernels for cuda:0 (V100)" in notice
    with pytest.raises(UsageError, match="no kernels"):
        usable_devices("cuda")
    gpus((7, 0), (13, 0))
    assert list(map(str, usable_devices("cuda")[0])) == ["cuda:1"]


@pytest.mark.parametrize(
    ("asked", "current", "local_rank", "expected"),
    [
        ("auto", 2, "", "cuda:2"),  # the caller has set its device
        ("cuda", 0, "1", "cuda:1"),  # it has not, under torchrun
        ("auto", 2, "1", "cuda:2"),
        ("auto", 0, "", "cuda:0"),
        ("cuda:0", 2, "2", "cuda:0"),
    ],
)
def test_a_scorer_keeps_to_its_ranks_gpu(gpus, monkeypatch, asked, current, local_rank, expected):
    gpus((8, 6), (8, 6), (8, 6))
    loaded_on = []
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.setenv("LOCAL_RANK", local_rank)
    monkeypatch.setattr("worldatlas_eval.rollout.resources.fetch_weights", lambda *_: None)
    monkeypatch.setattr(Device, "load", lambda self, *_: loaded_on.append(str(self.device)))
    Scorer([CONSISTENCY], device=asked)
    assert loaded_on == [expected]


def test_a_driver_that_is_too_old_is_named(monkeypatch):
    def cuda_says(message):
        def init():
            raise RuntimeError(message)

        monkeypatch.setattr(torch.cuda, "init", init)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr("worldatlas_eval.networks.device.may_have_gpu", lambda: True)
    cuda_says("The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver.")
    (device,), (notice,) = usable_devices("auto")
    assert device.type == "cpu" and "too old (found version 12020)" in notice and "CUDA 13.0" in notice
    with pytest.raises(UsageError, match="too old"):
        usable_devices("cuda")
    with pytest.warns(UserWarning, match="too old"):
        Device(place=None)
    assert usable_devices("cpu")[1] == []
    cuda_says("No CUDA GPUs are available")
    assert usable_devices("auto")[1] == []


def test_convolutions_refuse_tf32_without_touching_torchs_flags(request):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "convolution" in str(func):
                allowed.append(args[12:])
            return func(*args, **kwargs or {})

    # Under this setting, newer torch raises when the old flag is so much as read.
    convolutions = getattr(torch.backends.cudnn, "conv", SimpleNamespace(fp32_precision=None))
    request.addfinalizer(partial(setattr, convolutions, "fp32_precision", convolutions.fp32_precision))
    convolutions.fp32_precision = "ieee"
    maps, layer, allowed = torch.rand(1, 3, 20, 20), torch.nn.Conv2d(3, 4, 5, stride=2, padding=(1, 2)), []

    def both():
        return layer(maps), torch.nn.functional.conv2d(maps, layer.weight, layer.bias, padding=1)

    with Spy(), exact_convolutions(torch.device("cuda")):
        found = both()
    assert allowed == [(False,), (False,)] and convolutions.fp32_precision == "ieee"
    assert all(map(torch.equal, found, both()))


def test_a_network_that_cannot_load_keeps_no_rollouts_frames(rendered, tmp_path, monkeypatch):
    alive, make, resources = weakref.WeakSet(), Frame.__init__, Resources("cpu")
    monkeypatch.setattr(Frame, "__init__", lambda self, decoded: alive.add(self) or make(self, decoded))
    for _ in range(2):
        outcome = one(rendered(), CONSISTENCY, resources=resources, dino_weights=str(tmp_path / "absent"))
        assert outcome.reason.code == "backend_unavailable" and alive
        gc.collect()
        assert not alive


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
    class Broken(Resources):
        def model(self, network, settings):
            pass

        def features(self, network, model, prepared, items):
            return [np.full(768, value)] * len(items)

    outcome = one(rendered(), CONSISTENCY, resources=Broken())
    assert (outcome.raw, outcome.reason.code) == (None, "backend_failed")
    assert "all-zero" in outcome.reason.message and rendered().name in outcome.reason.message
