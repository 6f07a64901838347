"""Searches for the settings of a model, and tests them on rows that the search never saw."""
