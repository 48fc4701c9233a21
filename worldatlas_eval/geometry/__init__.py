"""Cameras, revisits and point clouds, as pure functions on arrays."""
