"""Events, telescopes and directions, as plain arrays."""
