"""One module for each layout of input files; `io.opening` finds them all."""
