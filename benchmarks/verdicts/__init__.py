"""Studies whose truth is known, judged as a real sweep is: false claims, coverage and power."""
