"""The `pgkeras` command. Nothing in here runs inside a server."""
