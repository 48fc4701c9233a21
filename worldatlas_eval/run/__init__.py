"""A run: find the work, skip what is cached, execute the rest, write the results."""
