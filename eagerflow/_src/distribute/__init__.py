"""Training on several processes or machines."""
