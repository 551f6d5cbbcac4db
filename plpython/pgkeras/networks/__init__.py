"""The networks that pgkeras designs itself. Both processes import this package."""
