"""The `reference` suite: each rollout against the video that it should have been."""
