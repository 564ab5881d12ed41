"""From DL2 of observed runs to the GADF files that Gammapy reads."""

from .writing import write_dl3

__all__ = ["write_dl3"]
