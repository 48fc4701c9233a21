"""SSIM, matching, alignment and overlays, as pure functions on pictures."""
