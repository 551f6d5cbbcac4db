"""The table `points` and the model `m`, for tests of what surrounds a fit rather than of what it learns."""

import io
import json

FIT = "SELECT madlib_fit('points', 'm', 'side', epochs := 1, replace := true)"
ENDLESS_FIT = FIT.replace("epochs := 1", "epochs := 1000000")
PREDICT = """SELECT madlib_predict('{}', '{{"x": 0.9, "colour": "red"}}')"""


def create_points(db, rows=120, name="points"):
    db.run(
        f"""CREATE TABLE {name} (id int PRIMARY KEY, x float8, colour text, side text);
            INSERT INTO {name} SELECT i, (i % 20) / 20.0, (ARRAY['red', 'green', 'blue'])[i % 3 + 1],
                CASE WHEN i % 20 < 10 THEN 'left' ELSE 'right' END FROM generate_series(1, {rows}) i"""
    )


def create_model(db):
    create_points(db)
    db.run(FIT)


def predict(db, model="m"):
    return db.value(PREDICT.format(model))


def outputs(db, model="m"):
    return db.column(f"SELECT madlib_predict_raw('{model}', p) FROM points p WHERE id <= 10 ORDER BY id")


def copy_model(db, name, original="m"):
    """Much quicker than a fit."""
    db.run(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} (LIKE {original})")
    db.run(f"INSERT INTO {name} SELECT * FROM {original}")


def send_model(db, other, name):
    """To another database, which then need not load Keras."""
    columns = "model_weights bytea, model_arch json, format_version int, fit_id text, encoding json, training json"
    other.run(f"CREATE TABLE {name} ({columns}) {'DISTRIBUTED REPLICATED' if other.is_greenplum else ''}")
    rows = io.StringIO()
    db.connection.cursor().copy_expert(f"COPY {name} TO STDOUT", rows)
    other.connection.cursor().copy_expert(f"COPY {name} FROM STDIN", io.StringIO(rows.getvalue()))


def relabel(db, model, label):
    """Edits a model so that it answers `label` for every row, which shows at once which version answered."""
    encoding = db.value(f"SELECT encoding FROM {model}")
    encoding["targets"][0]["labels"] = [label, label]
    db.run(f"UPDATE {model} SET encoding = %s", [json.dumps(encoding)])


def contents(db):
    """All of the model's tables, and the names of every table in the schema or temporary in this connection."""
    names = db.column(
        """SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
           WHERE nspname = current_schema() OR n.oid = pg_my_temp_schema() ORDER BY 1"""
    )
    rows = [db.column(f"SELECT md5(t::text) FROM m{suffix} t ORDER BY 1") for suffix in ("", "_summary", "_state")]
    return names, rows
