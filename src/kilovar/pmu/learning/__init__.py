"""Learns kinds of event from labelled recordings, and finds them in others."""
