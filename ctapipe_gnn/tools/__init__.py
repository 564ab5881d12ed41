"""The command-line tools: thin ctapipe Tools around the library."""
