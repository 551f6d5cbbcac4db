"""A stored model works in processes that never trained it. Run this alone: it restarts the server under test."""

import os
import subprocess
from contextlib import closing

import pytest

from tests.support import small_model
from tests.support.database import Database
from tests.support.server import create_extension, scratch_database


@pytest.mark.skipif(
    "PGKERAS_RESTART" not in os.environ, reason="set PGKERAS_RESTART to a command that restarts the server"
)
def test_a_model_predicts_after_a_restart():
    with scratch_database() as dsn:
        with closing(Database(dsn, "public")) as db:
            create_extension(db)
            small_model.create_model(db)
            started, expected = db.value("SELECT pg_postmaster_start_time()"), small_model.outputs(db)
        subprocess.run(os.environ["PGKERAS_RESTART"], shell=True, check=True)
        with closing(Database(dsn, "public")) as db:
            assert db.value("SELECT pg_postmaster_start_time()") > started
            assert small_model.outputs(db) == expected
            assert db.value("SELECT madlib_predict_table('m', 'points', 'answers', 'id')") == 120
