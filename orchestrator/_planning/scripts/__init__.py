"""What the source of a Python program shows of the way it takes its arguments. It is never run."""
