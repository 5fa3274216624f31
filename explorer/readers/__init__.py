"""Files in, Trace out."""
