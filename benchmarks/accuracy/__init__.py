"""The figures on accuracy in the docs that no sweep's report gives."""
