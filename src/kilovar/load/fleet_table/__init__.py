"""`--fleet`: the table that gives each series its parent, its rating and the place of its weather."""
