"""The madlib_fit family: check arguments, call the engine, shape the result."""
