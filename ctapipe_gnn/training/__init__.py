"""From stored events to a trained model. Needs no ctapipe."""
