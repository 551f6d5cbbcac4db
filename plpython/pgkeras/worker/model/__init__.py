"""Building a network and running it, with Keras or with numpy."""
