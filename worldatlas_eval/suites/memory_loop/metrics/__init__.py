"""One file to a metric."""
