"""The report: a static site that shows why each rollout got its score."""
