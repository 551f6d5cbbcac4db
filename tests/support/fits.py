"""Short ways to load rows, to train on them and to read the results."""

import json

import numpy as np
from psycopg2.extras import execute_values

LINEAR = {"architecture": [], "optimizer": "Adam(learning_rate=0.1)"}
"""No hidden layer: the quickest network to compile and to train."""


def load(db, table, columns, rows):
    db.run(f"CREATE TABLE {table} ({columns})")
    with db.connection.cursor() as cursor:
        execute_values(cursor, f"INSERT INTO {table} VALUES %s", list(rows), page_size=1000)


def fit_call(source, model, target, **arguments):
    """The statement and its parameters."""
    if not isinstance(arguments.get("architecture", ""), str):
        arguments["architecture"] = json.dumps(arguments["architecture"])
    named = "".join(f', "{name}" := %s' for name in arguments)
    return f"SELECT madlib_fit(%s, %s, %s{named})", [source, model, target, *arguments.values()]


def fit(db, source, model, target, **arguments):
    return db.value(*fit_call(source, model, target, **arguments))


def relations(db):
    """The names in this schema and in the temporary one."""
    schemas = "SELECT oid FROM pg_namespace WHERE nspname = current_schema() OR oid = pg_my_temp_schema()"
    return db.column(f"SELECT relname FROM pg_class WHERE relnamespace IN ({schemas}) ORDER BY 1")


def refusal(db, source, target, model="refused", **arguments):
    """The diagnostics of a fit that must fail and leave no table behind."""
    before = relations(db)
    error = db.error(*fit_call(source, model, target, **arguments))
    assert relations(db) == before
    return error


def notices(db, containing=""):
    ours = [text for text in db.notices if "Table doesn't have 'DISTRIBUTED BY'" not in text]
    return [text.removeprefix("NOTICE:  ").splitlines()[0] for text in ours if containing in text]


def weights(db, model):
    return bytes(db.value(f"SELECT model_weights FROM {model}"))


def features(db, model):
    """The stored encoding of each feature, by name."""
    return {each["name"]: each for each in db.value(f"SELECT encoding FROM {model}")["features"]}


def evaluate(db, model, source):
    return dict(db.rows("SELECT * FROM madlib_evaluate(%s, %s)", [model, source]))


def history(db, model, split, metric="loss"):
    query = "SELECT value FROM madlib_history(%s) WHERE split = %s AND metric = %s ORDER BY epoch"
    return db.column(query, [model, split, metric])


def raw(db, model, source):
    """The network's outputs, by the column id."""
    return np.array(db.column(f"SELECT madlib_predict_raw(%s, r) FROM {source} r ORDER BY id", [model]))


def predicted_table(db, model, source, select="prediction"):
    """One column of madlib_predict_table's output, by the column id."""
    db.run("SELECT madlib_predict_table(%s, %s, 'predicted', 'id')", [model, source])
    values = db.column(f"SELECT {select} FROM predicted ORDER BY id")
    db.run("DROP TABLE predicted")
    return values
