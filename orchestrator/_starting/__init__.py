"""The text of a first space, for `fewsweep init`."""
