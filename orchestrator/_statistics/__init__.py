"""Pure functions from a table of final runs to estimates and verdicts. Nothing here reads a file or the objective."""
