"""The page that `pgkeras report` writes."""
