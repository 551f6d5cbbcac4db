"""What a forecaster stores: its clock, its columns and its network."""

from pgkeras.tasks.forecast.spec.forecast import FORECASTING

NAMES = (FORECASTING,)
FUNCTION = "madlib_fit_series"
