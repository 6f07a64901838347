"""The timeline, and what weather and the calendar say about load, for every model."""
