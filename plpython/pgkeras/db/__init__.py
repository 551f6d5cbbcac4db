"""Names, server dialects, weight-carrying statements and the model store."""
