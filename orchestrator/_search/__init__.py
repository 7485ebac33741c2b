"""Finished trials → the parameters to try next, and those of the final runs."""
