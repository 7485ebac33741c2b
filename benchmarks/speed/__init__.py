"""The trainer's time and memory, beside its baselines."""
