"""One folder to a network, and the devices that they run on. Importing a folder's __init__.py imports no torch."""
