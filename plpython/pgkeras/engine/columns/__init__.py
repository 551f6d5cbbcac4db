"""For each kind of column: how to recognise, profile and pack it. spec/columns/registry.py lists the kinds."""
