"""The preprocessors write MADlib's tables, byte for byte."""

import numpy as np
import pytest

from tests.support.madlib import call, columns, drop, refusal


@pytest.fixture(scope="module", autouse=True)
def _tiles(db):
    db.run(
        """CREATE TABLE tiles AS SELECT i AS id, ARRAY[[i, 2 * i, 0], [1, 7, -i]] AS x, mod(i, 3) AS y
           FROM generate_series(1, 150) i"""
    )


@pytest.fixture(autouse=True)
def _no_outputs(db):
    yield
    drop(db, "packed", "again")
    db.run("DROP VIEW IF EXISTS shaped")


def blocks(db, table, column, dtype):
    buffers = db.rows(f"SELECT {column}, {column}_shape FROM {table} ORDER BY buffer_id")
    return np.concatenate([np.frombuffer(data, dtype).reshape(shape) for data, shape in buffers])


def site_count(db):
    return db.value("SELECT count(*) FROM gp_dist_random('gp_id')") if db.is_greenplum else 1


def test_layout(db):
    call(db, "training_preprocessor_dl", "tiles", "packed", "y", "x", 40, 255, [5])
    key = "__dist_key__ integer, " if db.is_greenplum else ""
    assert columns(db, "packed") == f"{key}x bytea, y bytea, x_shape integer[], y_shape integer[], buffer_id integer"
    assert columns(db, "packed_summary") == (
        "source_table text, output_table text, dependent_varname text[], independent_varname text[], "
        "dependent_vartype text[], y_class_values integer[], buffer_size integer, normalizing_const real, "
        "num_classes integer[], distribution_rules text, __internal_gpu_config__ text"
    )
    sizes = {1: [38, 38, 38, 36], 2: [38, 38, 38, 36], 3: [25] * 6, 4: [38, 38, 38, 36]}[site_count(db)]
    assert db.rows("SELECT buffer_id, x_shape FROM packed ORDER BY 1") == [(i, [n, 2, 3]) for i, n in enumerate(sizes)]
    facts = ("tiles", "packed", ["y"], ["x"], ["integer"], [0, 1, 2, None, None], sizes[0], 255, [5])
    assert db.rows("SELECT * FROM packed_summary") == [(*facts, "all_segments", "all_segments")]

    x, y = blocks(db, "packed", "x", "<f4"), blocks(db, "packed", "y", "<i2")
    ids = np.rint(x[:, 0, 0] * 255).astype(int)
    assert sorted(ids) == list(range(1, 151)) != list(ids)
    assert (x == np.array([[[i, 2 * i, 0], [1, 7, -i]] for i in ids], np.float32) * np.float32(1 / 255)).all()
    assert (y == np.eye(5)[ids % 3]).all()


def test_the_shuffle_ignores_the_order_of_rows(db):
    db.run("CREATE VIEW shaped AS SELECT * FROM tiles ORDER BY id DESC")
    call(db, "training_preprocessor_dl", "tiles", "packed", "y", "x", 7)
    call(db, "training_preprocessor_dl", "shaped", "again", "y", "x", 7)
    assert (blocks(db, "packed", "x", "<f4") == blocks(db, "again", "x", "<f4")).all()


def test_a_buffer_of_several_pieces_keeps_rows_with_their_labels(db):
    db.run("CREATE VIEW shaped AS SELECT array_fill(id::real, ARRAY[25000]) AS x, y FROM tiles")
    call(db, "training_preprocessor_dl", "shaped", "packed", "y", "x")
    x = blocks(db, "packed", "x", "<f4")
    assert db.value("SELECT count(*) FROM packed") == site_count(db)
    assert sorted(x[:, 0]) == list(range(1, 151)) and (x == x[:, :1]).all()
    assert (blocks(db, "packed", "y", "<i2").argmax(axis=1) == x[:, 0] % 3).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("'{a,b,a b,B,Z z,NULL,it''s}'::varchar[]", """{NULL,B,"Z z","a b",a,b,it's}"""),
        ("ARRAY[10, NULL, 2, -1]", "{NULL,-1,2,10}"),
        ("ARRAY[true, false]", "{f,t}"),
        ("ARRAY[0.1, 10, 2.5]::real[]", "{0.1,2.5,10}"),
    ],
)
def test_classes_are_in_madlibs_order_and_carry_over_to_validation(db, values, expected):
    db.run(f'CREATE VIEW shaped AS SELECT ARRAY[1] AS x, v AS y, v AS "Other" FROM unnest({values}) v')
    call(db, "training_preprocessor_dl", "shaped", "packed", "y", "x")
    call(db, "validation_preprocessor_dl", "shaped", "again", '"Other"', "x", "packed")
    assert db.value("SELECT y_class_values::text FROM packed_summary") == expected
    assert db.value('SELECT "Other_class_values"::text FROM again_summary') == expected
    assert (blocks(db, "packed", "y", "<i2").sum(axis=0) == 1).all()


@pytest.mark.parametrize(
    ("values", "dtype"), [("0.0, 1.0, -2.0", "<i2"), ("0.25, 1.0, -2.5", "<f4"), ("0.0, 1.0, 40000.0", "<f4")]
)
def test_an_array_target_keeps_its_values(db, values, dtype):
    db.run(f"CREATE VIEW shaped AS SELECT ARRAY[1] AS x, ARRAY[{values}] AS y")
    call(db, "training_preprocessor_dl", "shaped", "packed", "y", "x")
    assert blocks(db, "packed", "y", dtype).tolist() == [list(map(float, values.split(",")))]
    assert db.rows("SELECT y_class_values, pg_typeof(y_class_values)::text, num_classes FROM packed_summary") == [
        (None, "numeric[]", [])
    ]


@pytest.mark.parametrize("label", ["7", "NULL::int"])
def test_validation_refuses_a_new_label_even_with_padding(db, label):
    call(db, "training_preprocessor_dl", "tiles", "packed", "y", "x", num_classes=[5])
    db.run(f"CREATE VIEW shaped AS SELECT x, {label} AS y FROM tiles")
    error = refusal(db, "validation_preprocessor_dl", "shaped", "again", "y", "x", "packed")
    assert "labels that the training table lacks" in error.message_primary


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((None, "packed", "y", "x"), "NULL/empty input table name"),
        (("tiles", "", "y", "x"), "NULL/empty output table name"),
        (("nowhere", "packed", "y", "x"), "'nowhere' does not exist"),
        (("tiles", "tiles", "y", "x"), "already exists"),
        (("tiles", "packed", "y", "id"), "must be a numeric array"),
        (("tiles", "packed", "x", "x"), 'two columns called "x"'),
        (("tiles", "packed", "y", "x", 0), "buffer_size must be positive"),
        (("tiles", "packed", "y", "x", None, -1), "normalizing_const must be a positive number"),
        (("tiles", "packed", "y", "x", None, 1, [2]), "num_classes must be from 3"),
    ],
)
def test_refusals(db, arguments, words):
    assert words in refusal(db, "training_preprocessor_dl", *arguments).message_primary


@pytest.mark.parametrize(("odd", "words"), [("ARRAY[1]", "arrays of shape"), ("'{1,NaN}'", "NaN or infinity")])
def test_a_bad_row_is_refused(db, odd, words):
    db.run(f"CREATE VIEW shaped AS SELECT CASE WHEN id = 99 THEN {odd} ELSE ARRAY[1, 2]::real[] END AS x, y FROM tiles")
    assert words in refusal(db, "training_preprocessor_dl", "shaped", "packed", "y", "x").message_primary
