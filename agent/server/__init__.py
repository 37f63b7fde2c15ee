"""The agent behind sockets."""
