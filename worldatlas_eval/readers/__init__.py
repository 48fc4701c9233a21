"""Users' files in, typed values out. No other package knows a layout on disk."""
