"""Estimates from finished runs, as pure functions. The seed is the unit of every interval."""
