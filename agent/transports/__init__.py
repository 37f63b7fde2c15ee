"""The ways in. Each translates between a caller and a session, and none imports another."""
