"""Many series at once: on all cores, in bounded memory, summed into their parents, and ranked."""
