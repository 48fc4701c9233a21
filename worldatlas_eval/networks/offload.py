"""The SSIM and matching kernels, with torch doing the arithmetic: on a GPU, or in a CPU's 8-bit units."""

import cv2
import torch
from torch.nn import functional

from worldatlas_eval.core.arrays import Array, Floats, Image
from worldatlas_eval.imaging import matching, ssim
from worldatlas_eval.networks.loading import as_pixels

GPU_CHUNK_CELLS = 50_000_000


def mean_ssim(one: Image, other: Image, device: torch.device) -> float:
    weights = torch.tensor(cv2.getGaussianKernel(ssim.WINDOW, ssim.SIGMA).ravel(), dtype=torch.float32, device=device)

    def blur(planes: torch.Tensor) -> torch.Tensor:
        padded = functional.pad(planes, [ssim.WINDOW // 2] * 4, mode="reflect")
        return functional.conv2d(functional.conv2d(padded, weights.view(1, 1, 1, -1)), weights.view(1, 1, -1, 1))

    x, y = as_pixels([one, other], device)[:, :, None]
    luminance, structure = ssim.ssim_terms(x, y, blur)
    return float((luminance * structure).mean(dtype=torch.float64))


def two_nearest(queries: Array, candidates: Array, device: torch.device) -> Floats:
    left, right = (torch.tensor(descriptors, device=device) for descriptors in (queries, candidates))
    if device.type == "cpu":
        found: Floats = matching.two_nearest(
            queries, candidates, products=lambda rows: torch._int_mm(left[rows], right.T).numpy()
        )
    else:
        found = matching.two_nearest(left, right, torch, GPU_CHUNK_CELLS).cpu().numpy()
    return found
