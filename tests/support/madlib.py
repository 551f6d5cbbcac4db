"""Small tables and Keras 2 architectures for the tests of MADlib's spelling."""

import json

import numpy as np

COMPILE = "loss='categorical_crossentropy', optimizer='Adam(lr=0.05)', metrics=['accuracy']"
OWN_COLUMNS = "format_version integer, fit_id text, encoding json, training json"
METRIC_COLUMNS = "metrics_type text[], loss_type text, " + ", ".join(
    f"{split}_metrics_final float8, {split}_loss_final float8, {split}_metrics float8[], {split}_loss float8[]"
    for split in ("training", "validation")
)


def dense(name, units, activation, **more):
    return {"class_name": "Dense", "config": {"name": name, "units": units, "activation": activation, **more}}


def mlp(hidden=5, **first):
    """Two inputs and three classes, as Keras 2.1 wrote it."""
    layers = [dense("a", hidden, "tanh", batch_input_shape=[None, 2], **first), dense("b", 3, "softmax")]
    return json.dumps({"class_name": "Sequential", "keras_version": "2.1.6", "config": layers})


def forward(weights, x):
    """What `mlp()` computes."""
    w1, b1, w2, b2 = np.split(np.frombuffer(weights, np.float32), [10, 15, 30])
    exponentials = np.exp(np.tanh(np.array(x) @ w1.reshape(2, 5) + b1) @ w2.reshape(5, 3) + b2)
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def some_weights(count=33):
    return np.random.default_rng(0).normal(size=count).astype(np.float32).tobytes()


def create_spots(db):
    """90 points round three centres, packed with the constant 2, and an architecture table with `mlp()`."""
    db.run(
        """CREATE TABLE spots AS
           SELECT i AS id, ARRAY[4 * cos(2 * mod(i, 3)) + sin(7 * i), 4 * sin(2 * mod(i, 3)) + cos(5 * i)]::real[] AS x,
                  (ARRAY['a', 'b', 'c'])[mod(i, 3) + 1] AS y FROM generate_series(1, 90) i;
           SELECT training_preprocessor_dl('spots', 'packed', 'y', 'x', 15, 2)"""
    )
    db.run("SELECT load_keras_model('archs', %s)", [mlp()])


def call(db, function, *arguments, **named):
    db.run(*statement(function, *arguments, **named))


def refusal(db, function, *arguments, **named):
    return db.error(*statement(function, *arguments, **named))


def statement(function, *arguments, **named):
    slots = ["%s"] * len(arguments) + [f"{name} := %s" for name in named]
    return f"SELECT {function}({', '.join(slots)})", [*arguments, *named.values()]


def columns(db, table):
    """As "name type, ...", with short names for the long types."""
    listed = db.column(
        """SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        [table],
    )
    text = ", ".join(listed).replace("double precision", "float8").replace("character varying", "varchar")
    return text.replace(" without time zone", "")


def weights(db, table, condition="true"):
    return bytes(db.value(f"SELECT model_weights FROM {table} WHERE {condition}"))


def drop(db, *tables):
    db.run("DROP TABLE IF EXISTS " + ", ".join(each + end for each in tables for end in ("", "_summary", "_info")))
