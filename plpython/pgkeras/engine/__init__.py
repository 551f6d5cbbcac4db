"""Survey, pack, fit, evaluate and predict: the drivers and the aggregate steps."""
