"""Functions on pictures: SSIM, matching, alignment, overlays and encoding."""
