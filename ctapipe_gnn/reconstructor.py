"""The stage."""
GNNReconstructor = None
