"""`wa-eval prepare`: all that a generation script needs, from a folder of start images."""
