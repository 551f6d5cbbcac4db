"""madlib_models, madlib_describe, madlib_drop and madlib_confusion."""

import datetime
import json

import pytest

from tests.support import fits
from tests.support.networks import layer
from tests.support.roles import ordinary_role


@pytest.fixture(scope="module", autouse=True)
def fit(db):
    db.run("""
        CREATE TABLE plants AS SELECT
            i AS id, nullif(i % 2 * 10, 0) AS height, (ARRAY['it''s', 'NULL', NULL])[i % 3 + 1] AS soil,
            i % 4 = 0 AS wet, ARRAY[[i % 2, 1], [0, i % 2]] AS leaf, (i % 3)::numeric AS grade, sin(i) AS mass
        FROM generate_series(1, 120) i
    """)
    db.run("SELECT madlib_fit('plants', 'masses', 'mass', features := '{soil}', epochs := 1)")
    return db.value("""SELECT madlib_fit('plants', 'grades', 'grade', features := '{height,soil,wet,leaf}', epochs := 1,
                                         validation_split := 0.25, architecture := '[]')""")


@pytest.fixture
def copy(db):
    """Copies `grades` under a name, in a transaction that the test's end rolls back."""
    db.run("BEGIN")

    def copy_model(name, suffixes=("", "_summary", "_state")):
        for suffix in suffixes:
            db.run(f"CREATE TABLE {db.quote(name + suffix)} AS SELECT * FROM grades{suffix}")

    return copy_model


def listed(db):
    """This module's models, by their bare names."""
    rows = db.dicts("SELECT * FROM madlib_models()")
    return {row["model"].partition(".")[2]: row for row in rows if row["model"].startswith(db.schema)}


def test_models_shows_what_the_fit_returned(db, fit):
    models = listed(db)
    assert {name: (row["task"], row["target"], row["problem"]) for name, row in models.items()} == {
        "grades": ("classification", "grade", None),
        "masses": ("regression", "mass", None),
    }
    row = models["grades"]
    assert all(row[key] == fit[key] for key in ("model", "metrics", "validation_metrics"))
    assert row["bytes"] > db.value("SELECT length(model_weights) FROM grades")
    assert datetime.timedelta(0) < db.value("SELECT now()") - row["trained_at"] < datetime.timedelta(hours=1)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM hurt", "should have one row"),
        ("UPDATE hurt SET encoding = '[1]'", "damaged"),
        ("UPDATE hurt SET format_version = 99", "format version 99"),
        ("ALTER TABLE hurt_summary DROP metrics", "metrics"),
        ("ALTER TABLE hurt_summary ALTER trained_at TYPE text USING 'never'", "never"),
    ],
)
def test_a_damaged_model_is_listed_with_its_problem_and_can_be_dropped(db, copy, damage, problem):
    copy("hurt")
    db.run(damage)
    models = listed(db)
    assert problem in models["hurt"]["problem"]
    assert models["masses"]["metrics"]
    assert len(db.value("SELECT madlib_drop('hurt')")) == 3


def test_models_lists_only_what_the_role_can_read(db):
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON grades TO {role}; SET ROLE {role}")
        assert [(name, row["task"], row["metrics"], row["problem"]) for name, row in listed(db).items()] == [
            ("grades", "classification", None, None)
        ]
        assert db.error("SELECT madlib_drop('grades')").sqlstate == "42501"


@pytest.mark.parametrize(
    "trap",
    [
        "DROP TABLE lure_summary; CREATE VIEW lure_summary AS SELECT * FROM grades_summary WHERE sprung()",
        "CREATE INDEX ON lure (fit_id) WHERE format_version = 1 OR sprung()",
        """CREATE TYPE bait AS ENUM ('a'); ALTER TABLE lure ALTER training TYPE bait USING 'a';
           CREATE FUNCTION bite(bait) RETURNS text LANGUAGE sql AS 'SELECT {schema}.sprung()::text';
           CREATE CAST (bait AS text) WITH FUNCTION bite(bait)""",
    ],
    ids=["view", "index", "cast"],
)
def test_listing_runs_no_code_of_a_models_owner(db, copy, trap):
    copy("lure")
    define = "CREATE OR REPLACE FUNCTION sprung() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN {}; END$$"
    db.run(define.format("RETURN true"))
    db.run(trap.format(schema=db.schema))
    db.run(define.format("RAISE 'sprung'"))
    owner = f"{db.schema}_owner"
    db.run(f"CREATE ROLE {owner}; ALTER TABLE lure OWNER TO {owner}; ALTER TABLE lure_summary OWNER TO {owner}")
    assert "was not read" in listed(db)["lure"]["problem"]


def test_models_of_the_madlib_functions(db):
    """One as pgkeras writes it, one with only MADlib's columns, and a table of several."""
    network = [{"class_name": "Flatten", "config": {"batch_input_shape": [None, 2, 2]}}, layer("Dense", units=5)]
    compiled = "optimizer='adam', loss='mse', metrics=['mae']"
    db.run(
        """BEGIN;
        SELECT training_preprocessor_dl('plants', 'packed', 'grade', 'leaf', NULL, 2.0, ARRAY[5]);
        SELECT load_keras_model('networks', %(network)s::json);
        SELECT load_model_selection_table('networks', 'choices', ARRAY[1], ARRAY[%(compiled)s], ARRAY['', 'epochs=2']);
        SELECT madlib_keras_fit_multiple_model('packed', 'several', 'choices', 1);
        SELECT madlib_keras_fit('packed', 'ours', 'networks', 1, %(compiled)s, '', 1);
        CREATE TABLE theirs AS SELECT model_weights, model_arch FROM ours;
        CREATE TABLE theirs_summary AS SELECT * FROM ours_summary""",
        {"network": json.dumps({"class_name": "Sequential", "config": network}), "compiled": compiled},
    )
    models = listed(db)
    for name, results in ("ours", "ours_summary"), ("theirs", "theirs_summary"), ("several", "several_info"):
        best = db.rows(f"SELECT training_loss_final, training_metrics_final FROM {results} ORDER BY 1")[0]
        row = models[name]
        assert (row["task"], row["target"], row["problem"]) == ("classification", "grade", None)
        assert (row["metrics"]["loss"], row["metrics"]["mae"]) == pytest.approx(best)
        assert row["trained_at"] and row["validation_metrics"] is None
        assert db.value("SELECT sum(weights) FROM madlib_describe(%s)", [name]) == 25
        db.run("SELECT madlib_import('moved', madlib_export(%s), replace := true)", [name])
        assert db.value(
            "SELECT madlib_predict_raw(%s, ARRAY[[1, 2], [3, 4]]) = madlib_predict_raw('moved', ARRAY[[1, 2], [3, 4]])",
            [name],
        )
    db.run("ALTER TABLE theirs_summary ALTER normalizing_const TYPE text USING 'much'")
    assert listed(db)["theirs"]["problem"]
    assert {f"{db.schema}.several_info", f"{db.schema}.several_summary"} < set(
        db.value("SELECT madlib_drop('several')")
    )


def test_describe(db):
    rows = db.rows("SELECT * FROM madlib_describe('grades')")
    leaf = fits.features(db, "grades")["leaf"]  # Of the training rows, which are three quarters.
    assert (leaf["mean"], leaf["scale"]) == pytest.approx((0.5, 0.5), abs=0.05)
    assert [row[1:] for row in rows if row[0] != "layer"] == [
        ("height", "number", "[2]", None, "mean 10, scale 1, NULL flag"),
        ("soil", "category", "[3]", None, "NULL, 'NULL', 'it''s'"),
        ("wet", "boolean", "[2]", None, "'false', 'true'"),
        ("leaf", "array", "[2, 2]", None, f"mean {leaf['mean']:.6g}, scale {leaf['scale']:.6g}"),
        ("grade", "classes", "[3]", None, "'0', '1', '2'"),
    ]
    layers = [row for row in rows if row[0] == "layer"]
    assert 4 * sum(row[4] for row in layers) == db.value("SELECT length(model_weights) FROM grades")
    assert (layers[-1][2], layers[-1][3], layers[-1][5]) == ("Dense", "[3]", "activation softmax")


def test_drop_takes_the_models_tables_and_no_others(db, copy):
    copy("Odd %s")
    db.run('CREATE TABLE "Odd %s_info" (mine text)')
    dropped = db.value("SELECT madlib_drop(%s)", ['"Odd %s"'])
    assert dropped == [f'{db.schema}."Odd %s{suffix}"' for suffix in ("", "_summary", "_state")]
    assert db.column("SELECT relname FROM pg_class WHERE relname LIKE 'Odd %'") == ["Odd %s_info"]


def test_drop_refuses_what_is_absent_or_no_model(db):
    assert "is not a model" in db.error("SELECT madlib_drop('plants', if_exists := true)").message_primary
    assert db.error("SELECT madlib_drop('absent')").sqlstate == "42P01"
    assert db.value("SELECT madlib_drop('absent', if_exists := true)") == []


def test_drop_does_not_cascade(db, copy):
    copy("needed")
    db.run("CREATE VIEW needs AS SELECT epochs FROM needed_summary")
    assert db.error("SELECT madlib_drop('needed')").sqlstate == "2BP01"


def test_confusion_counts_each_rows_prediction_and_names_unseen_labels(db):
    db.run("""CREATE TABLE later AS SELECT * FROM plants;
              UPDATE later SET grade = (ARRAY[7, 8.5, NULL, 1.00])[id % 4 + 1] WHERE id <= 40;
              UPDATE later SET leaf = NULL WHERE grade IS NULL""")
    expected = db.rows("""SELECT grade::float8::text, madlib_predict('grades', l), count(*) FROM later l
                          WHERE grade IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2""")
    db.run("BEGIN READ ONLY")
    found = db.dicts("SELECT * FROM madlib_confusion('grades', 'later')")
    assert [(row["actual"], row["predicted"], row["rows"]) for row in found] == expected
    assert {row["actual"] for row in found} == {"0", "1", "2", "7", "8.5"}


def test_confusion_needs_a_classifier_and_its_target(db):
    assert "no confusion matrix" in db.error("SELECT * FROM madlib_confusion('masses', 'plants')").message_primary
    db.run("CREATE VIEW unlabelled AS SELECT height, soil, wet, leaf FROM plants")
    assert db.error("SELECT * FROM madlib_confusion('grades', 'unlabelled')").sqlstate == "42703"


def test_every_function_has_a_comment(db):
    comments = db.rows("""
        SELECT objid::regprocedure::text, obj_description(objid, 'pg_proc')
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE extname = 'pgkeras' AND deptype = 'e' AND classid = 'pg_proc'::regclass
    """)
    assert len(comments) > 20
    assert [function for function, comment in comments if not comment] == []
