"""`wa.Scorer`: scoring arrays in the caller's process."""
