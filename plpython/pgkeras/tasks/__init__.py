"""What a model is for. Each task owns its examples, its loss, its evaluation and its answers."""
