"""One rollout: its lazy inputs, its one pass over the frames, and running metrics on it."""
