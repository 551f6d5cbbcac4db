"""The supervised tasks store nothing of their own, since their targets are kinds of column."""

from pgkeras.columns.spec import CLASSIFICATION, REGRESSION

NAMES = (CLASSIFICATION, REGRESSION)
FUNCTION = "madlib_fit"
