"""The survey: facts about the whole table, from SQL aggregates."""
