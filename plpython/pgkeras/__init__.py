"""Train, evaluate and apply Keras models inside PostgreSQL and Greenplum."""

__version__ = "0.3.0"
