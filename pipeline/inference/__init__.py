"""Runs local models: ONNX Runtime sessions, the queue for the cores, and the model cache."""
