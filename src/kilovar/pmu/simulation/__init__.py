"""Labelled practice recordings of two lines and four relays, as in the Mississippi State test bed."""
