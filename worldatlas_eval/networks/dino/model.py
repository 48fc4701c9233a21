"""Class tokens of timm's DINOv2 ViT-B/14, with a forward pass cut down to what they need."""

import math
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch.nn import functional

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.imaging.appearance import DINO_CROP
from worldatlas_eval.networks.loading import as_pixels, imagenet_normalized, load_into, read_tensor
from worldatlas_eval.networks.weights import NETWORKS

PACKED_FOR_ROWS = 2 * 257


class Dino:
    """Matrix products run in `dtype`. The residual stream and the norms stay in float32."""

    def __init__(self, weights: Path, device: torch.device, dtype: torch.dtype) -> None:
        self._device = device
        with torch.device("meta"):
            model = timm.create_model(NETWORKS["dino"].timm_name, img_size=DINO_CROP, num_classes=0)
        self._patches, self._norm = model.patch_embed, model.norm
        load_into(self._patches, weights, "patch_embed.", device)
        load_into(self._norm, weights, "norm.", device)
        self._class_token = read_tensor(weights, "cls_token").to(device)
        self._positions = _resampled(read_tensor(weights, "pos_embed"), self._patches.grid_size).to(device)
        self._blocks: list[_Block] = []
        for number in range(len(model.blocks)):
            block = model.blocks.pop(0)  # so that its float32 weights are freed once they are packed
            load_into(block, weights, f"blocks.{number}.", device)
            self._blocks.append(_Block(block, dtype))

    def __call__(self, crops: Sequence[Image]) -> list[Floats]:
        patches = self._patches(imagenet_normalized(as_pixels(crops, self._device)))
        tokens = torch.cat([self._class_token.expand(len(crops), -1, -1), patches], dim=1) + self._positions
        for block in self._blocks:
            tokens = block(tokens, outputs=1 if block is self._blocks[-1] else tokens.shape[1])
        return list(self._norm(tokens[:, 0]).cpu().numpy())


def _resampled(positions: torch.Tensor, grid: tuple[int, int]) -> torch.Tensor:
    """Bicubic without antialiasing, as the original does. timm antialiases, which moves s_DINO by up to 0.014."""
    side = math.isqrt(positions.shape[1] - 1)
    square = positions[:, 1:].reshape(1, side, side, -1).permute(0, 3, 1, 2)
    square = functional.interpolate(square, grid, mode="bicubic", align_corners=False)
    return torch.cat([positions[:, :1], square.flatten(2).transpose(1, 2)], dim=1)


class _Linear:
    def __init__(self, layer: Any, dtype: torch.dtype, gain: torch.Tensor | None = None, gelu: bool = False) -> None:
        weight, bias = (layer.weight, layer.bias) if gain is None else (layer.weight * gain[:, None], layer.bias * gain)
        self._weight, self._bias, self._gelu = weight.to(dtype), bias.to(dtype), gelu
        # oneDNN otherwise rearranges the weights on every call. These are the operators that torch.compile uses.
        self._packed = weight.is_cpu and platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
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
    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        self._norm1, self._norm2, self._heads = block.norm1, block.norm2, block.attn.num_heads
        self._qkv, self._project = _Linear(block.attn.qkv, dtype), _Linear(block.attn.proj, dtype, block.ls1.gamma)
        self._widen, self._narrow = (
            _Linear(block.mlp.fc1, dtype, gelu=True),
            _Linear(block.mlp.fc2, dtype, block.ls2.gamma),
        )

    def __call__(self, tokens: torch.Tensor, outputs: int) -> torch.Tensor:
        """The block's result for the first `outputs` tokens."""
        projected = self._qkv(self._norm1(tokens)).view(*tokens.shape[:2], 3, self._heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = _attention(queries[:, :, :outputs], keys, values).transpose(1, 2).flatten(2)
        tokens = tokens[:, :outputs] + self._project(attended)
        return tokens.add_(self._narrow(self._widen(self._norm2(tokens))))


def _attention(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    if queries.is_cuda:
        return functional.scaled_dot_product_attention(queries, keys, values)
    # At 257 tokens, two plain products beat torch's fused CPU kernel. Softmax ignores the keys' mean, which
    # would use up most of a bfloat16 logit's precision.
    keys = keys - keys.mean(dim=2, keepdim=True)
    return (queries / math.sqrt(queries.shape[-1]) @ keys.transpose(2, 3)).softmax(-1) @ values
