"""Custom losses and metrics, and who may supply them."""

import json
import secrets
import sys
from pathlib import Path

import dill
import numpy as np
import pytest

from tests.support import madlib
from tests.support.madlib import call, columns, drop, forward, refusal, weights
from tests.support.watching import require_local

CUSTOM = "loss=Squared, optimizer=adam, metrics=['top_2_accuracy']"
KERAS_2_SOURCE = """
def squared(a, b):
    import keras.backend as K
    return {} * K.square(b - a)
"""


def to_every_site(*headers):
    deliveries = [{"to": [{"site": None, "rank": 0}], "header": header} for header in headers]
    return json.dumps({"job": "test", "deliveries": deliveries})


def pickled(factor):
    namespace = {"__name__": "__main__"}
    exec(KERAS_2_SOURCE.format(factor), namespace)
    return dill.dumps(namespace["squared"])


@pytest.fixture(scope="module")
def table(db):
    """A bare name, which means a table in the extension's schema."""
    name = f"functions_{secrets.token_hex(4)}"
    madlib.create_spots(db)
    call(db, "load_custom_function", name, pickled(3), "squared", "three times the squared error")
    call(db, "load_top_k_accuracy_function", name, 2)
    call(db, "madlib_keras_fit", "packed", "model", "archs", 1, CUSTOM, None, 1, object_table=name)
    yield name
    db.run(f"DROP TABLE madlib.{name}")


@pytest.fixture(scope="module")
def role(db, table):
    name = f"analyst_{secrets.token_hex(4)}"
    db.run(f"CREATE ROLE {name}; GRANT ALL ON SCHEMA {db.schema} TO {name}; GRANT USAGE ON SCHEMA madlib TO {name}")
    db.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA {db.schema} TO {name}")
    yield name
    db.run(f"RESET ROLE; DROP OWNED BY {name}; DROP ROLE {name}")


def evaluated(db):
    call(db, "madlib_keras_evaluate", "model", "packed", "result")
    (row,) = db.rows("SELECT loss, metric FROM result")
    drop(db, "result")
    return row


def test_a_fit_and_any_roles_evaluation_use_the_stored_functions(db, table, role):
    assert columns(db, f"madlib.{table}") == "id integer, name text, description text, object bytea"
    rows = db.rows("SELECT x::float8[], ascii(y) - ascii('a') FROM spots")
    found = forward(weights(db, "model"), np.array([x for x, _ in rows]) / 2)
    labels = np.array([y for _, y in rows])
    loss, top_2 = np.square(found - np.eye(3)[labels]).mean(), (found.argmin(axis=1) != labels).mean()
    assert db.rows("SELECT training_loss_final, training_metrics_final, object_table FROM model_summary") == [
        (pytest.approx(3 * loss, abs=1e-5), pytest.approx(top_2), f"madlib.{table}")
    ]
    assert evaluated(db)[0] == pytest.approx(3 * loss, abs=1e-5)
    call(db, "delete_custom_function", table, "squared")
    call(db, "load_custom_function", table, pickled(5), "squared")
    db.run(f"SET ROLE {role}")
    assert evaluated(db) == pytest.approx((5 * loss, top_2), abs=1e-5)
    db.run("RESET ROLE")


def test_only_a_superuser_stores_or_deletes(db, table, role):
    db.run(f"SET ROLE {role}")
    errors = [
        refusal(db, "load_custom_function", table, pickled(1), "mine"),
        refusal(db, "load_top_k_accuracy_function", table, 3),
        refusal(db, "delete_custom_function", table, 2),
    ]
    db.run("RESET ROLE")
    assert all("only a superuser" in error.message_primary for error in errors)


class Python39Code:
    """Pickles as dill did `lambda a, b: a - b` under Python 3.9."""

    def __reduce__(self):
        fields = (2, 0, 0, 2, 2, 67, b"|\x00|\x01\x18\x00S\x00", (None,), (), ("a", "b"), "f.py", "f", 1, b"", (), ())
        return dill._dill._create_code, fields


@pytest.mark.parametrize(
    ("pickle", "name", "words"),
    [
        (dill.dumps(Python39Code()), "old", "was pickled by another version of Python"),
        (b"junk", "junk", "cannot be unpickled"),
        (dill.dumps(3), "three", "not a function"),
        (pickled(1), "SQUARED", "already exists"),
    ],
    ids=["old", "junk", "number", "twice"],
)
def test_refusals(db, table, pickle, name, words):
    assert words in refusal(db, "load_custom_function", table, pickle, name).message_primary


def test_the_table_goes_with_its_last_row(db):
    call(db, "load_top_k_accuracy_function", f"{db.schema}.mine", 10)
    assert db.rows("SELECT id, name, description FROM mine") == [(1, "top_10_accuracy", "returns top_10_accuracy")]
    assert "does not exist" in refusal(db, "delete_custom_function", f"{db.schema}.mine", 2).message_primary
    call(db, "delete_custom_function", f"{db.schema}.mine", 1)
    assert db.error("TABLE mine").sqlstate == "42P01"


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ("GRANT INSERT ON {table} TO {role}", "can write to it"),
        ("GRANT UPDATE (object) ON {table} TO {role}", "can write to it"),
        ("GRANT UPDATE ON {table} TO PUBLIC", "PUBLIC can write"),
        ("ALTER TABLE {table} ADD uploader text", "not those of an object table"),
        ("ALTER TABLE {table} OWNER TO {role}", "owner is not a superuser"),
        ("ALTER TABLE {table} RENAME TO real; CREATE VIEW {table} AS TABLE madlib.real", "not a plain table"),
    ],
)
def test_a_table_that_another_role_could_write_is_not_read(db, table, role, change, objection):
    """The sites check for themselves: this request goes round the driver, as any role's could."""
    recipe, encoding = db.rows("SELECT training -> 'recipe', encoding FROM model")[0]
    definition = {
        "architecture": {},
        "recipe": recipe,
        "encoding": encoding,
        "seed": 0,
        "batch_size": 1,
        "is_brief": True,
    }
    request = to_every_site({"op": "Hold", "import_keras": False}, {"op": "Define", "key": 0, "definition": definition})
    db.run("BEGIN; " + change.format(table=f"madlib.{table}", role=role))
    assert objection in db.error("SELECT _pgkeras_exchange(0, %s, NULL)", [request]).message_detail


def test_evaluation_checks_the_table_again(db, table, role):
    db.run(f"BEGIN; GRANT INSERT ON madlib.{table} TO {role}")
    assert "cannot be trusted" in refusal(db, "madlib_keras_evaluate", "model", "packed", "result").message_primary


@pytest.mark.parametrize("operation", ["KeepFunction", "CheckFunction"])
def test_a_request_cannot_carry_a_pickle(db, operation):
    request = to_every_site({"op": operation, "table": "madlib.functions", "name": "squared"})
    error = db.error("SELECT _pgkeras_exchange(0, %s, %s)", [request, pickled(1)])
    assert "is not a request that a site takes" in error.message_detail


PICKLER = """
CREATE OR REPLACE FUNCTION pickled_inside(library text) RETURNS bytea LANGUAGE plpython3u AS $$
import sys
sys.path.append(library)
try:
    import dill
finally:
    sys.path.remove(library)
def inside(a, b):
    return {}
return dill.dumps(inside)
$$
"""


def fit_with_a_loss_pickled_inside(db, connection, expression):
    """The statement and its parameters. Another connection pickles, so that `db` is left without dill."""
    require_local(connection)  # The server imports dill from this process's environment.
    connection.run("DO $$ import sys; plpy.notice('%d.%d.' % sys.version_info[:2]) $$ LANGUAGE plpython3u")
    if f"{sys.version_info.major}.{sys.version_info.minor}." not in connection.notices[-1]:
        pytest.skip("PL/Python and the worker run different versions of Python")
    connection.run(PICKLER.format(expression))
    pickle = connection.value("SELECT pickled_inside(%s)", [str(Path(dill.__file__).parent.parent)])
    assert b"plpy" in bytes(pickle)
    functions = f"{db.schema}.inner_functions"
    db.run("BEGIN; SELECT load_custom_function(%s, %s, 'inside')", [functions, pickle])
    statement = "SELECT madlib_keras_fit('packed', 'inner', 'archs', 1, %s, NULL, 1, object_table := %s)"
    return statement, ["loss=inside, optimizer=adam", functions]


def test_a_function_that_was_pickled_inside_plpython(db, table, connect):
    db.run(*fit_with_a_loss_pickled_inside(db, connect(), "0 * b + 7"))
    assert db.value("SELECT training_loss_final FROM inner_summary") == pytest.approx(7)


def test_a_function_cannot_use_plpy(db, table, connect):
    error = db.error(*fit_with_a_loss_pickled_inside(db, connect(), "plpy.execute('SELECT 1')"))
    assert 'custom function "inside" uses plpy.execute' in error.message_primary
