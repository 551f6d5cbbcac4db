"""Four properties that the default model has on every generated table.

Each bound allows for the sampling error of a table of that size. The errors on fresh rows are expected values under
the known truth where possible, so they add little noise of their own.
"""

from typing import NamedTuple

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import fits, soak
from tests.support.generated_tables import CLEAN_COLUMNS, UNTIDY_COLUMNS, GeneratedTable, Rows

FRESH_ROWS = 1500
STANDARD_ERRORS = 4


class Fit(NamedTuple):
    result: dict
    predictions: np.ndarray
    """These are numbers, or the event's probabilities, for the fresh rows."""


class Case(NamedTuple):
    table: GeneratedTable
    training: Rows
    fresh: Rows
    clean: Fit
    untidy: Fit

    def losses(self, predictions, targets):
        """Return each row's log loss or squared error."""
        if self.table.target != "event":
            return (predictions - targets) ** 2
        chances = np.clip(predictions, 1e-7, 1 - 1e-7)
        return -targets * np.log(chances) - (1 - targets) * np.log1p(-chances)

    def error(self, predictions):
        """Return the expected log loss or RMSE on the fresh rows."""
        expected = self.losses(predictions, self.fresh.means).mean()
        if self.table.target == "event":
            return expected
        return np.sqrt(expected + np.mean((self.fresh.targets - self.fresh.means) ** 2))

    @property
    def tolerance(self):
        """Return the share by which two sound models' errors may differ. Rare events make a table smaller."""
        events = self.training.targets.sum() / self.table.group_size
        rows = 2 * min(events, self.table.groups - events) if self.table.target == "event" else self.table.groups
        return 0.03 + 2 / np.sqrt(rows)


@pytest.fixture(scope="module", params=range(soak.size(2, 300)))
def case(request, db):
    table = GeneratedTable.from_seed(request.param)
    training, fresh = table.training_rows(), table.fresh_rows(FRESH_ROWS)
    print(table)
    is_event = table.target == "event"
    target = "y boolean" if is_event else "y float8"
    answer = "probabilities ->> 'true'" if is_event else "prediction"

    def fitted(columns, spelt):
        db.run("DROP TABLE IF EXISTS training, fresh")
        fits.load(db, "training", f"{columns}, {target}", spelt(training))
        fits.load(db, "fresh", f"id integer, {columns}, {target}", ([n, *row] for n, row in enumerate(spelt(fresh))))
        result = fits.fit(db, "training", "generated", "y", replace=True)
        query = f"SELECT ({answer})::float8 FROM madlib_score('generated', 'fresh', 'id') ORDER BY id::int"
        return Fit(result, np.array(db.column(query)))

    return Case(table, training, fresh, fitted(CLEAN_COLUMNS, table.clean), fitted(UNTIDY_COLUMNS, table.untidy))


def linear_predictions(case):
    def inputs(rows):
        return np.column_stack([rows.numbers, rows.days, np.eye(case.table.regions)[rows.regions]])

    is_event = case.table.target == "event"
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression() if is_event else Ridge())
    model.fit(inputs(case.training), case.training.targets)
    return model.predict_proba(inputs(case.fresh))[:, 1] if is_event else model.predict(inputs(case.fresh))


def test_the_model_is_no_worse_than_a_linear_one(case):
    ratio = case.error(case.clean.predictions) / case.error(linear_predictions(case))
    print(f"The error is {ratio:.3f} times the linear model's.")
    assert ratio <= 1 + case.tolerance


def test_predictions_add_up(case):
    residuals = case.fresh.targets - case.clean.predictions
    standard_error = residuals.std() * np.sqrt(1 / case.table.groups + 1 / FRESH_ROWS)
    assert case.clean.predictions.mean() == pytest.approx(case.fresh.means.mean(), abs=STANDARD_ERRORS * standard_error)


def test_the_reported_validation_figure_holds_on_fresh_rows(case):
    """The figure must be one that a sample of as many fresh rows could give."""
    result = case.clean.result
    metrics = result["validation_metrics"]
    reported = metrics["loss"] if case.table.target == "event" else metrics["rmse"] ** 2
    losses = case.losses(case.clean.predictions, case.fresh.targets.astype(float))
    samples = np.random.default_rng(0).choice(losses, (5000, result["validation_rows"] // case.table.group_size))
    low, high = np.quantile(samples.mean(axis=1), [0.001, 0.999])
    assert low / (1 + case.tolerance) <= reported <= high * (1 + case.tolerance) ** 2


def test_the_untidy_table_gives_the_clean_result(case):
    assert case.untidy.result["features"] == case.clean.result["features"]
    assert case.error(case.untidy.predictions) == pytest.approx(case.error(case.clean.predictions), rel=case.tolerance)
