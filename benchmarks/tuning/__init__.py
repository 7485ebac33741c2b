"""How well tuning does, on stored tables of real trainings."""
