"""IEEE C37.118 synchrophasor frames, of the editions of 2005 and 2011."""
