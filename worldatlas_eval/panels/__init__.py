"""What suites and metrics draw their parts of the report with."""
