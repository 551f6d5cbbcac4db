"""Applying a stored model: predict, evaluate and explain."""

# The SQL bodies of 0.1.0 import these.
from pgkeras.db.session import Session
from pgkeras.engine.serving.applying import evaluate_buffer, predict_buffer
from pgkeras.entry import reply

__all__ = ["Session", "evaluate_buffer", "predict_buffer", "reply"]
