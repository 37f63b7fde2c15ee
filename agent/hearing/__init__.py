"""Listening: from the microphone to the words of a finished turn."""
