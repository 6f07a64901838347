"""Phasor measurements: their formats, the live stream, the rules that find events, and learning."""
