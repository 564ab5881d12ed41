"""Events from files, through ctapipe, and DL2 back to files."""
