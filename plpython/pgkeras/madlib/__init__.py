"""Apache MADlib's spelling of the engine: its parameter strings and its table shapes."""
