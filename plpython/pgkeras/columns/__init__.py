"""A folder for each kind of column. `spec.py`, `backend/` and `worker/` hold what the kinds share."""
