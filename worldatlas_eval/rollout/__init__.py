"""One rollout under analysis: who may read what, the pass over its frames, and what a worker is asked."""
