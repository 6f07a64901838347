"""Weather for load series: from the load file's columns, from weather files, or from a location."""
