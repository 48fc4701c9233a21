"""The SSIM and matching kernels, with torch doing the arithmetic: on a GPU, or in a CPU's 8-bit units."""

from typing import Any

import cv2
import torch
from torch.nn import functional

from worldatlas_eval.core.arrays import Array, Floats, Image
from worldatlas_eval.core.hardware import cpu_has_int8
from worldatlas_eval.imaging import matching, ssim
from worldatlas_eval.networks.tensors import as_pixels

GPU_CHUNK_CELLS = 50_000_000


def ssim_map(one: Image, other: Image, device: torch.device) -> Floats:
    taps = cv2.getGaussianKernel(ssim.WINDOW, ssim.SIGMA).ravel().tolist()

    def blur(planes: torch.Tensor) -> torch.Tensor:
        # Sums of shifted planes: a GPU would round a convolution to TF32, too coarse for SSIM's variances.
        blurred = functional.pad(planes, [ssim.WINDOW // 2] * 4, mode="reflect")
        for axis in (-1, -2):
            total = torch.zeros_like(blurred.narrow(axis, 0, planes.shape[axis]))
            for start, tap in enumerate(taps):
                total.add_(blurred.narrow(axis, start, planes.shape[axis]), alpha=tap)
            blurred = total
        return blurred

    x, y = as_pixels([one, other], device)
    luminance, structure = ssim.ssim_terms(x, y, blur)
    found: Floats = (luminance * structure).mean(dim=0).cpu().numpy()
    return found


def two_nearest(queries: Array, candidates: Array, device: torch.device) -> Any:
    left, right = (torch.tensor(descriptors, device=device) for descriptors in (queries, candidates))
    if device.type != "cpu":
        return matching.two_nearest(left, right, torch, GPU_CHUNK_CELLS).cpu().numpy()
    if cpu_has_int8() and hasattr(torch, "_int_mm"):
        return matching.two_nearest(
            queries, candidates, products=lambda rows: torch._int_mm(left[rows], right.T).numpy()
        )
    return matching.two_nearest(queries, candidates)
