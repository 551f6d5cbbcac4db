"""A classifier of few independent rows is guarded against memorising them. `make soak` tries many such tables."""

import numpy as np

from tests.support import fits
from tests.support.generated_tables import CLEAN_COLUMNS, GeneratedTable


def test_copies_of_rows_do_not_make_a_classifier_overconfident(db):
    """There are 288 different rows, four times each."""
    table = GeneratedTable.from_seed(53)
    fits.load(db, "doubled", f"{CLEAN_COLUMNS}, y boolean", [*table.clean(table.training_rows())] * 2)
    fits.load(db, "fresh", f"{CLEAN_COLUMNS}, y boolean", table.clean(table.fresh_rows(1000)))
    result = fits.fit(db, "doubled", "guarded", "y")
    assert "weight_decay=0.7" in db.value("SELECT arguments ->> 'optimizer' FROM guarded_summary")
    assert fits.evaluate(db, "guarded", "fresh")["loss"] < 0.42  # Logistic regression has 0.35.
    training, validation = (np.array(fits.history(db, "guarded", split)) for split in ("training", "validation"))
    assert result["best_epoch"] == 1 + np.argmin(validation + 0.2 * np.maximum(0, validation - training))


def test_a_negative_zero_gives_the_model_of_a_zero(db):
    for model, zero in ("plain", "0"), ("negative", "-0"):
        x = f"CASE i % 5 WHEN 0 THEN '{zero}'::float8 ELSE sin(i) END"
        source = f"SELECT {x} AS x, i % 7 + 0.5 AS y FROM generate_series(1, 50) i"
        fits.fit(db, source, model, "y", epochs=1, batch_size=8, **fits.LINEAR)
    assert fits.weights(db, "negative") == fits.weights(db, "plain")
