"""The rules that find events in frames, with no labels."""
