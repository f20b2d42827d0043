"""Weight models for case simulations, and the worker that applies them."""
