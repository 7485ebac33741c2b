"""The plumbing that the other packages share. All of it is internal."""
