"""A forecaster's target to and from the encoding that a model stores."""

from __future__ import annotations

from pgkeras.spec.encoding import Encoding
from pgkeras.spec.serialiser import damaged
from pgkeras.tasks.forecast.spec.forecast import Forecast, windows_of


def encoding_of(forecast: Forecast) -> Encoding:
    return Encoding(windows_of(forecast), [forecast], joined=False)


def forecast_of(encoding: Encoding) -> Forecast:
    """Return the target of a forecaster whose series have been measured, or refuse the encoding."""
    forecast = encoding.targets[0]
    if not (isinstance(forecast, Forecast) and forecast.is_measured and encoding.parts == encoding_of(forecast).parts):
        raise damaged("Its encoding is not a forecaster's.")
    return forecast
