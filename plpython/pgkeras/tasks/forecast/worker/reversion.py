"""Mean reversion. A smoother carries its latest level forward, but many series return to their long-run mean."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.worker.panel import mean_known, or_zero, ratio, row_products, shifted, trailing_mean

LENGTH = 730
"""The estimate reads at most this many steps."""

_SHORT_RUN, _LONG_RUN = 4, 120
_LEAST_LONG_RUN = 60
_PRIOR_EPISODES = 2
"""The prior says that a departure from the mean lasts, with the weight of this many earlier departures."""


def reverted(levels: np.ndarray, history: np.ndarray) -> np.ndarray:
    """Draw forecasts towards the long-run mean, as far as the series' earlier departures from it have faded.

    The share that lasts is a regression of later departures on earlier ones, at 1, 2, 4 and more steps ahead. It stays
    at 1 for a trend, and for a departure that is far larger than the earlier ones.
    """
    long_run = trailing_mean(history, _LONG_RUN, _LEAST_LONG_RUN)
    departures = trailing_mean(history, _SHORT_RUN) - long_run
    typical = np.maximum(or_zero(departures[:, -1]) ** 2, mean_known(departures**2))
    steps = np.arange(1, levels.shape[1] + 1)
    spans = 2 ** np.arange(len(steps).bit_length())
    shares = [np.ones(len(history))]
    for span in spans.tolist():
        later = shifted(trailing_mean(history, span), 1 - 2 * span) - long_run
        earlier = np.where(np.isnan(later), 0, or_zero(departures))
        # The longer departures last, the fewer independent ones a history holds.
        prior = _PRIOR_EPISODES * (_SHORT_RUN + span * shares[-1] ** 2) * typical
        faded = ratio((earlier * (earlier - or_zero(later))).sum(axis=1), (earlier**2).sum(axis=1) + prior)
        shares.append(np.clip(1 - faded, 0, shares[-1]))
    interpolation = np.array([np.interp(steps, 1.5 * spans - 0.5, each) for each in np.eye(len(spans))])
    # The smoothers have already allowed for the part of a departure that is gone after one step.
    lasting = row_products(ratio(np.transpose(shares[1:]), shares[1][:, None], 1), interpolation)
    return np.asarray(levels - or_zero(levels - long_run[:, -1:]) * (1 - lasting))
