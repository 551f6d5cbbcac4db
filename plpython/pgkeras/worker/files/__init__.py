"""Reading and writing .keras files."""
