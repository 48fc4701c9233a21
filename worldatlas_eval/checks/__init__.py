"""Commands that read rollouts and write nothing: check, and audit --verify."""
