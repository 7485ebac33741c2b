"""Which images meet in a training step. Everything is an index tensor of a fixed shape, on the run's device."""
