"""For each kind of column: from bytes or JSON to tensors, and the same as Keras layers for an export."""
