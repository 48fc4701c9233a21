"""One folder to a suite. The registry imports every module under here."""
