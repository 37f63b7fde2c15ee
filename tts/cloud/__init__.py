"""Voices that a service speaks."""
