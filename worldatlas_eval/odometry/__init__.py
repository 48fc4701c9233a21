"""The camera's motion, from the video alone."""
