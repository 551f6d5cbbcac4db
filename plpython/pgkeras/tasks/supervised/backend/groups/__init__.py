"""What the argument group_by does to a fit."""
