"""What runs where the data lies: the aggregates' steps, and the workers' lives."""
