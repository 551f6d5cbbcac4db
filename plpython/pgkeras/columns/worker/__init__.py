"""What the kinds of column share in the worker, which has numpy and Keras."""
