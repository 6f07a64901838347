"""Years ahead: weather scenarios, growth, peaks and energy."""
