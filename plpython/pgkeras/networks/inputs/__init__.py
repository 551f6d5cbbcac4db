"""The groups of inputs that the default network takes. Each has one file here, and one line in `registry.py`."""
