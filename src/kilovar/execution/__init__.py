"""One map over cores or a cluster, and one temporary store."""
