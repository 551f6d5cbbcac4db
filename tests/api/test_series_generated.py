"""Properties that hold for every generated table of series: a few tables in `make test`, and 200 in `make soak`."""

import numpy as np
import pytest

from tests.support.generated_series import generate
from tests.support.series import fit
from tests.support.soak import size

MOST_ERROR = 1.5
"""A forecast may err this many times as much as the simple method that turns out best."""
STEPS_OF_EVIDENCE = 15
"""A total may be off by the chance in about this many values of each series, and by a twentieth."""


@pytest.mark.parametrize("seed", range(size(8, 200)))
def test_a_generated_table_is_forecast_well_on_its_own_dates(db, seed):
    data = generate(seed)
    count, horizon = len(data.values), data.horizon
    data.create(db, "s")
    fit(db, "s", horizon=horizon, series=["k"], fill="zero" if data.omits_zeros else None)
    db.run("DROP TABLE IF EXISTS ahead; SELECT madlib_forecast_table('m', 's', 'ahead')")
    rows = db.rows("SELECT at::timestamp, forecast, lower, upper FROM ahead ORDER BY (series ->> 'k')::int, step")
    assert [row[0] for row in rows] == [*data.times[-horizon:]] * count, data.name

    forecasts, lower, upper = np.array([row[1:] for row in rows]).T.reshape(3, count, horizon)
    assert (lower <= forecasts).all() and (forecasts <= upper).all(), data.name
    best = min(map(data.error, data.simple_forecasts().values()))
    assert data.error(forecasts) <= MOST_ERROR * best, data.name

    means, deviations = data.means[:, -horizon:], np.sqrt(data.variances[:, -horizon:].mean(axis=1))
    chance = horizon * np.linalg.norm(deviations) / np.sqrt(STEPS_OF_EVIDENCE)
    assert abs(forecasts.sum() - means.sum()) <= 3 * chance + np.abs(means).sum() / 20, data.name
