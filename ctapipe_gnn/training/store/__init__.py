"""The graph store: selected events on disk, and reading them back."""
