"""Text in, sound out. Knows no model and no vendor."""
