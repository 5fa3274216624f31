"""Scenario files: their schema, their runner and the gallery."""
