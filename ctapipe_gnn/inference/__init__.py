"""From a model and an array to checked predictions, for one file or many."""
