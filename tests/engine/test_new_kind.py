"""A new kind of column is one folder, and its name in the registry."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from tests.support import fits
from tests.support.throwaway import throwaway_server
from tests.support.watching import require_local

TOY_KIND = Path(__file__).parents[1] / "fixtures" / "toy_kind"


@pytest.mark.postgres_only("it changes the library of a server of its own, and a Greenplum cluster cannot be made here")
def test_a_toy_kind_trains_predicts_and_exports(db, tmp_path):
    require_local(db)
    with throwaway_server() as server:
        columns = server.library / "pgkeras" / "columns"
        shutil.copytree(TOY_KIND, columns / "angle")
        registry = columns / "registry.py"
        registry.write_text(registry.read_text().replace("FEATURE_KINDS = (", 'FEATURE_KINDS = ("angle", '))

        toy = server.connect()
        toy.run("""CREATE TABLE winds AS SELECT i AS id, 7 * i AS heading, 3 * cos(radians(7 * i - 40)) AS push
                   FROM generate_series(1, 300) i""")
        fits.fit(toy, "winds", "m", "push", encoding='{"heading": "angle"}', epochs=20, **fits.LINEAR)
        assert toy.value("SELECT type FROM madlib_describe('m') WHERE name = 'heading'") == "angle"
        assert fits.evaluate(toy, "m", "winds")["r2"] > 0.99  # No straight line through the degrees gets near.

        by_row = toy.column("SELECT madlib_predict('m', w)::float8 FROM winds w ORDER BY id")
        assert fits.predicted_table(toy, "m", "winds") == pytest.approx(by_row, abs=1e-5)
        (tmp_path / "m.keras").write_bytes(toy.value("SELECT madlib_export('m')"))
        headings = np.array(toy.rows("SELECT heading FROM winds ORDER BY id"), np.float32)
        exported = keras.saving.load_model(tmp_path / "m.keras")({"heading": headings})
        assert np.ravel(exported) == pytest.approx(by_row, abs=1e-4)
