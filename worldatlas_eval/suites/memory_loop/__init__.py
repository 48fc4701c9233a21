"""WorldAtlas's memory_loop suite: the camera leaves, and comes back."""
