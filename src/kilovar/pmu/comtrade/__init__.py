"""COMTRADE (IEEE C37.111) records of relays and fault recorders."""
