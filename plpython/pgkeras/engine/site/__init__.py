"""What runs where the data lies: the aggregates' steps, and the workers' lives."""

# The SQL bodies of 0.1.0 import these.
from pgkeras.db.session import Session
from pgkeras.engine.site.steps import exchange, feed, finish_pass
from pgkeras.entry import reply

__all__ = ["Session", "exchange", "feed", "finish_pass", "reply"]
