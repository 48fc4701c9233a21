"""The forward pass, cut down to what the class token needs. It reads timm's weights, and does not import timm."""

import math
import platform
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn import functional

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.networks.tensors import WeightsFile, as_pixels, imagenet_normalized

WIDTH, HEADS, BLOCKS, PATCH = 768, 12, 12, 14
NORM_EPSILON = 1e-6
PACKED_FOR_ROWS = 2 * 257


class Dino:
    """Matrix products run in `dtype`. The residual stream and the norms stay in float32."""

    def __init__(self, weights: Path, device: torch.device, dtype: torch.dtype, side: int) -> None:
        self._device, file = device, WeightsFile(weights, device)
        self._patches = file.layer("patch_embed.proj", WIDTH, 3, PATCH, PATCH)
        self._class_token = file.tensor("cls_token", 1, 1, WIDTH)
        self._positions = _resampled(file.tensor("pos_embed", 1, -1, WIDTH), side // PATCH)
        self._blocks = [_Block(file, f"blocks.{number}", dtype) for number in range(BLOCKS)]
        self._norm = file.layer("norm", WIDTH)

    def __call__(self, crops: Sequence[Image]) -> list[Floats]:
        # A product, where a convolution would be rounded to TF32 on a GPU.
        pixels = functional.pixel_unshuffle(imagenet_normalized(as_pixels(crops, self._device)).contiguous(), PATCH)
        patches = functional.linear(pixels.flatten(2).transpose(1, 2), self._patches[0].flatten(1), self._patches[1])
        tokens = torch.cat([self._class_token.expand(len(crops), -1, -1), patches], dim=1) + self._positions
        for block in self._blocks:
            tokens = block(tokens, outputs=1 if block is self._blocks[-1] else tokens.shape[1])
        return list(_normed(tokens[:, 0], self._norm).cpu().numpy())


def _normed(tokens: torch.Tensor, layer: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    return functional.layer_norm(tokens, (WIDTH,), *layer, eps=NORM_EPSILON)


def _resampled(positions: torch.Tensor, patches: int) -> torch.Tensor:
    """Bicubic without antialiasing, as the original does. timm antialiases, which moves s_DINO by up to 0.014."""
    side = math.isqrt(positions.shape[1] - 1)
    square = positions[:, 1:].reshape(1, side, side, -1).permute(0, 3, 1, 2)
    square = functional.interpolate(square, (patches, patches), mode="bicubic", align_corners=False)
    return torch.cat([positions[:, :1], square.flatten(2).transpose(1, 2)], dim=1)


def can_pack_weights() -> bool:
    """Whether torch has the private operators that keep weights in oneDNN's layout between calls."""
    names = ("_reorder_linear_weight", "_linear_pointwise")
    return platform.machine() == "x86_64" and all(hasattr(torch.ops.mkldnn, name) for name in names)


class _Linear:
    def __init__(self, layer: Sequence[torch.Tensor], dtype: torch.dtype, gelu: bool = False) -> None:
        self._weight, self._bias, self._gelu = layer[0].to(dtype), layer[1].to(dtype), gelu
        self._packed = self._weight.is_cpu and can_pack_weights()
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, PACKED_FOR_ROWS)

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens.to(self._bias.dtype)
        if self._packed:
            fused: tuple[str, list[float], str] = ("gelu", [], "none") if self._gelu else ("none", [], "")
            result: torch.Tensor = torch.ops.mkldnn._linear_pointwise(tokens, self._weight, self._bias, *fused)
            return result
        result = functional.linear(tokens, self._weight, self._bias)
        return functional.gelu(result) if self._gelu else result


class _Block:
    def __init__(self, file: WeightsFile, name: str, dtype: torch.dtype) -> None:
        def with_layer_scale(layer: str, inputs: int, scale: str) -> _Linear:
            weight, bias = file.layer(f"{name}.{layer}", WIDTH, inputs)
            gain = file.tensor(f"{name}.{scale}.gamma", WIDTH)
            return _Linear((weight * gain[:, None], bias * gain), dtype)

        self._norm1, self._norm2 = file.layer(f"{name}.norm1", WIDTH), file.layer(f"{name}.norm2", WIDTH)
        self._qkv = _Linear(file.layer(f"{name}.attn.qkv", 3 * WIDTH, WIDTH), dtype)
        self._project = with_layer_scale("attn.proj", WIDTH, "ls1")
        self._widen = _Linear(file.layer(f"{name}.mlp.fc1", 4 * WIDTH, WIDTH), dtype, gelu=True)
        self._narrow = with_layer_scale("mlp.fc2", 4 * WIDTH, "ls2")

    def __call__(self, tokens: torch.Tensor, outputs: int) -> torch.Tensor:
        """The block's result for the first `outputs` tokens."""
        projected = self._qkv(_normed(tokens, self._norm1)).view(*tokens.shape[:2], 3, HEADS, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = _attention(queries[:, :, :outputs], keys, values).transpose(1, 2).flatten(2)
        tokens = tokens[:, :outputs] + self._project(attended)
        return tokens.add_(self._narrow(self._widen(_normed(tokens, self._norm2))))


def _attention(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    if queries.is_cuda:
        return functional.scaled_dot_product_attention(queries, keys, values)
    # At 257 tokens, two plain products beat torch's fused CPU kernel. Softmax ignores the keys' mean, which
    # would use up most of a bfloat16 logit's precision.
    keys = (keys - keys.mean(dim=2, keepdim=True)).contiguous()  # the product would copy them transposed, slowly
    return (queries / math.sqrt(queries.shape[-1]) @ keys.transpose(2, 3)).softmax(-1) @ values
