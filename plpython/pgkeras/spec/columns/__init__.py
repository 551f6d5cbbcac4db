"""Each kind of column as a model stores it, and the registry of the kinds."""
