"""Listening to a C37.118 stream over the network."""
