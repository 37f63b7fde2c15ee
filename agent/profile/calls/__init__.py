"""Times an agent by calling it."""
