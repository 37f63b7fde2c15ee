"""Runs local models: ONNX Runtime sessions, the queue for the cores, the model cache, and transformers' graphs."""
