"""The state of sky and cameras: measuring it, and imposing it on simulations."""
