"""The kinds of column. Each is a folder of its name here, with spec.py, backend.py and worker.py."""

from __future__ import annotations

# A column becomes the first kind that takes it.
FEATURE_KINDS = ("ranked", "calendar", "number", "embedded", "text", "code", "category", "array")
TARGET_KINDS = ("anomaly", "quantity", "classes", "quantities", "label_set", "vector")
