"""The examples of docs/python.md run, and their models are committed."""

import json
import os
import re
import subprocess

import pytest
from psycopg2.extensions import make_dsn

from tests.support.command import CHECKOUT

PAGE = (CHECKOUT / "docs/python.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module", autouse=True)
def _customers(db):
    db.run(
        "CREATE TABLE customers AS SELECT i AS id, i % 9 AS calls, i % 9 > 5 AS churned FROM generate_series(1, 200) i"
    )


def test_psycopg_and_sqlalchemy(db):
    names, fit_ids = {"dsn": make_dsn(db.dsn, options=f"-c search_path={db.schema},madlib")}, set()
    for block in blocks("python"):
        exec(block, names)
        fit_ids.add(db.value("SELECT fit_id FROM churn"))
        names["connection"].close()
    names["engine"].dispose()
    assert len(fit_ids) == 2 and (names["scores"]["prediction"] == "true").sum() == 66


@pytest.mark.skipif("PGKERAS_DBT" not in os.environ, reason="needs PGKERAS_DBT to name dbt with its postgres adapter")
def test_dbt(db, tmp_path):
    (tmp_path / "models").mkdir()
    for block in blocks("jinja"):
        (tmp_path / block.split()[1]).write_text(block)
    info = db.connection.info
    output = {"type": "postgres", "host": info.host, "port": info.port, "user": info.user, "dbname": info.dbname}
    output.update(password="", schema=db.schema, search_path=db.schema)
    (tmp_path / "profiles.yml").write_text(json.dumps({"p": {"target": "t", "outputs": {"t": output}}}))
    (tmp_path / "dbt_project.yml").write_text("{name: example, profile: p, flags: {send_anonymous_usage_stats: false}}")
    for _ in range(2):
        subprocess.run([os.environ["PGKERAS_DBT"], "run"], cwd=tmp_path, check=True)
        assert db.value("SELECT count(*) FROM scores WHERE prediction = 'true'") == 66
