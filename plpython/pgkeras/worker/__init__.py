"""The child process: the only server-side code that imports numpy or Keras."""
