"""Making a model's profile from its training rows, and comparing later rows with it."""
