"""What is derived from a rollout, one input to a file. Each declares all that it depends on."""
