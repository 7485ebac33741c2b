"""The orchestrator's own cost."""
