"""What the calling backend runs: passes, epochs and searches."""
