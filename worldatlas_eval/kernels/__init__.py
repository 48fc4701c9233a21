"""Pure functions on arrays. Nothing here knows of paths, config files or statuses."""
