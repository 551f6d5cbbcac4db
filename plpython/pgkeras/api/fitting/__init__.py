"""What madlib_fit makes of its arguments: the defaults, the network and the recipe."""
