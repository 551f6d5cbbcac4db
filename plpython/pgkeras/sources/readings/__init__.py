"""How a stored value, such as a number in a text, becomes an ordinary number, time or text."""
