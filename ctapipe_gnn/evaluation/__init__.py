"""How good a model is: metrics and plots as plain functions, and the report made of them."""
