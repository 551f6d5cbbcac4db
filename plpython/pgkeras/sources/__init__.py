"""What a function reads: a table or a query, and the values in it."""
