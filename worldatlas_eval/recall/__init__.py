"""Finding and judging revisits."""
