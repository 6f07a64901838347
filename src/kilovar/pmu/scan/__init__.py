"""Runs the detectors over whole recordings, and keeps what a report needs."""
