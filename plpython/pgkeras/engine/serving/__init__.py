"""Applying a stored model: predict, evaluate and explain."""

# The SQL bodies of 0.1.0 import these.
from pgkeras.engine.serving.cache import Session, evaluate_buffer, predict_buffer, reply

__all__ = ["Session", "evaluate_buffer", "predict_buffer", "reply"]
