"""One module for each tool whose command files are read."""
