"""Feature columns of every kind: which are used, how they are encoded, and that every form of input agrees."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgkeras.spec.spellings import normal_form
from tests.support import fits

COLUMNS = {
    "small": "(i % 7)::int2",
    "whole": "nullif(i * 37 % 11, 0)",
    "big": "(i % 13)::int8 * 10000000000",
    "single": "(i % 9 / 10.0)::real",
    "double": "sin(i)",
    "exact": "(i % 17 / 4.0)::numeric",
    "positive": "(1 + i % 6)::positive",
    "day": "date '2020-01-01' + i % 50",
    "moment": "timestamp '2020-01-01' + i * interval '7 hours'",
    "instant": "timestamptz '2020-01-01 00:00+00' + i * interval '5 hours'",
    "flag": "nullif(i % 3, 2) = 1",
    "word": "(ARRAY['NULL', NULL, '', 'it''s', '猫', 'Male', 'male ', chr(92)])[i % 8 + 1]",
    "short": "(ARRAY['a', 'a ', 'b'])[i % 3 + 1]::varchar(5)",
    "padded": "(ARRAY['ab', 'abcd'])[i % 2 + 1]::char(5)",
    "mood": "(ARRAY['sad', 'ok', 'glad'])[i / 2 % 3 + 1]::mood",
    "town": "'town ' || CASE WHEN i <= 100 THEN i ELSE i % 30 + 1 END || CASE WHEN i > 290 THEN 'b' ELSE '' END",
    "grade": "'0' || i % 4",
    "accent": "(ARRAY['\u00e9', 'e\u0301', 'e'])[i % 3 + 1]",
    "pixels": "ARRAY[[i % 2, i % 3], [i % 5, 255]]::real[]",
    "doubles": "ARRAY[cos(i), i % 4]",
}
USELESS = {
    "id": "i",
    "line": "1000 + i + i / 4",
    "same": "5",
    "same_text": "'x'::text",
    "same_array": "ARRAY[1, 2]",
    "nothing": "NULL::float8",
    "no_text": "NULL::text",
    "remark": "'r' || md5(i::text)",
    "document": "'{}'::json",
    "tags": "ARRAY['a']",
    "blobs": "ARRAY['a'::bytea]",
    "token": "md5((i % 5)::text)::uuid",
    "switches": "ARRAY[i % 2 = 0, true]",
}


@pytest.fixture(scope="module")
def zoo(db):
    """A linear model of every column, so that its answer shows each encoded number. Gives the fit's notices."""
    select_list = ", ".join(f'{sql} AS "{name}"' for name, sql in {**USELESS, **COLUMNS}.items())
    db.run(f"""
        CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad', 'new');
        CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
        CREATE TABLE zoo AS SELECT {select_list}, cos(i * 3) AS y FROM generate_series(1, 300) i LIMIT 0
            {"DISTRIBUTED BY (id)" if db.is_greenplum else ""};
        ALTER TABLE zoo ADD PRIMARY KEY (id);
        INSERT INTO zoo SELECT {select_list}, cos(i * 3) FROM generate_series(1, 300) i""")
    db.notices.clear()
    fits.fit(db, "zoo", "zoo_model", "y", architecture=[], epochs=1)
    return fits.notices(db)


def encoded(feature, value):
    """The rules of docs/reference/columns.md, by hand."""
    if feature["kind"] == "category":
        value = str(value).lower() if isinstance(value, bool) else value
        value = value.rstrip(" ") if feature["name"] == "padded" and value else value
        if feature["merges_spellings"] and value is not None:
            alike = [each for each in feature["values"] if each is not None and normal_form(each) == normal_form(value)]
            value = alike[0] if len(alike) == 1 else value
        return [value == each for each in feature["values"]] + [value not in feature["values"]] * feature["has_other"]
    if feature["kind"] == "array":
        channels = feature["channels"] or {"means": feature["mean"], "scales": feature["scale"]}
        return list(np.ravel((np.array(value, float) - channels["means"]) / channels["scales"]))
    if isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        value = moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
    number = 0 if value is None else (float(value) - feature["mean"]) / feature["scale"]
    return [number] + [value is None] * feature["flagged"]


def assert_forms_agree(db, source, expected_rows):
    """The row, jsonb and table forms each give what the weights make of the expected values."""
    encoding = db.value("SELECT encoding FROM zoo_model")
    inputs = [[x for each in encoding["features"] for x in encoded(each, row[each["name"]])] for row in expected_rows]
    terms = np.c_[np.array(inputs, float), np.ones(len(inputs))] * np.frombuffer(fits.weights(db, "zoo_model"), "f4")
    (target,) = encoding["targets"]
    query = f"SELECT madlib_predict('zoo_model', {{}})::float8 FROM {source} r ORDER BY id"
    db.run("BEGIN; SET LOCAL extra_float_digits = 3; SET LOCAL TimeZone = 'Asia/Kathmandu'")
    forms = [db.column(query.format(form)) for form in ("r", "row_to_json(r)::jsonb")]
    forms.append(fits.predicted_table(db, "zoo_model", source))
    db.run("ROLLBACK")
    for answers in forms:
        errors = (np.array(answers) - target["mean"]) / target["scale"] - terms.sum(axis=1)
        assert (np.abs(errors) <= 2e-6 * np.abs(terms).sum(axis=1)).all()


def view_with(db, **replacements):
    """The view `changed`: a dozen rows of zoo, with other expressions for some columns."""
    select_list = ", ".join(f'{replacements.get(name, db.quote(name))} AS "{name}"' for name in ["id", *COLUMNS])
    db.run(f"DROP VIEW IF EXISTS changed; CREATE VIEW changed AS SELECT {select_list}, y FROM zoo WHERE id <= 12")


def first_rows(db):
    return db.dicts("SELECT * FROM zoo WHERE id <= 12 ORDER BY id")


def test_useless_columns_are_left_out_with_their_reasons(db, zoo):
    assert list(fits.features(db, "zoo_model")) == list(COLUMNS)
    (notice,) = (text for text in zoo if text.startswith("left out"))
    for part in [
        '"id" (the primary key)',
        '"line" (a row number)',
        *(f'"{name}" (constant)' for name in ("same", "same_text", "same_array", "tags")),
        *(f'"{name}" (NULL in every row)' for name in ("nothing", "no_text")),
        '"remark" (text that is nearly unique per row)',
        '"document" (of the unsupported type json)',
        '"blobs" (of the unsupported type bytea[])',
    ]:
        assert part in notice


@pytest.mark.parametrize(
    ("name", "reason"),
    [("nothing", "NULL in every row"), ("remark", "nearly unique"), ("document", "json")],
)
def test_a_named_feature_that_cannot_be_used_is_refused_with_the_reason(db, zoo, name, reason):
    error = fits.refusal(db, "zoo", "y", features=["small", name])
    assert error.sqlstate == "22023"
    assert f'"{name}"' in error.message_primary and reason in error.message_primary


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("token", "c4ca4238-a0b9-2382-0dcc-509a6f75849b"),
        ("switches", [0, 1]),
    ],
)
def test_a_feature_of_an_unsupported_type_gets_a_cast_that_reads_it(db, zoo, name, value):
    error = fits.refusal(db, "zoo", "y", features=[name], architecture=[])
    cast = error.message_primary.partition("cast it in a view: ")[2]
    assert db.value(f"SELECT {cast} FROM zoo WHERE id = 1") == value
    assert any(text.startswith("left out") and cast in text for text in zoo)


@pytest.mark.parametrize(
    ("name", "task", "value"),
    [("wait", None, 60), ("flag", "regression", 1), ("day", "regression", 1577923200)],
)  # fmt: skip
def test_a_target_that_is_not_a_number_gets_a_cast_that_reads_it(db, zoo, name, task, value):
    timed = "SELECT *, id * interval '1 minute' AS wait FROM zoo"
    error = fits.refusal(db, timed, name, task=task)
    cast = error.message_hint.removeprefix("Cast it in a view: ").partition(". For classes")[0]
    assert error.sqlstate == "42804" and db.value(f"SELECT {cast} FROM ({timed}) z WHERE id = 1") == value


def test_a_target_with_too_many_values_is_told_which_rule_it_breaks(db, zoo):
    assert fits.refusal(db, "zoo", "remark").message_primary.startswith("too few rows for each class")
    db.run("CREATE VIEW crowded AS SELECT sin(i) AS x, 'c' || i % 1001 AS y FROM generate_series(1, 3003) i")
    assert fits.refusal(db, "crowded", "y").message_primary.startswith("too many classes")


def test_numbers_are_standardised_over_the_whole_table(db, zoo):
    features = fits.features(db, "zoo_model")
    numbers = {name: f'"{name}"' for name in ("small", "whole", "big", "single", "double", "exact", "positive")}
    numbers.update({name: f'extract(epoch FROM "{name}")' for name in ("day", "moment", "instant")})
    for name, sql in numbers.items():
        (expected,) = db.rows(f"SELECT avg({sql}::float8), stddev_pop({sql}::float8) FROM zoo")
        assert (features[name]["mean"], features[name]["scale"]) == pytest.approx(expected, rel=1e-7)
        assert features[name]["flagged"] == (name == "whole")
    pixels = np.array(db.column("SELECT pixels FROM zoo"))
    assert features["pixels"]["shape"] == [2, 2]
    assert features["pixels"]["channels"]["means"] == pytest.approx(pixels.mean(axis=(0, 1)))
    assert features["pixels"]["channels"]["scales"] == pytest.approx(pixels.std(axis=(0, 1)))
    doubles = np.array(db.column("SELECT doubles FROM zoo"))
    assert (features["doubles"]["mean"], features["doubles"]["scale"]) == pytest.approx((doubles.mean(), doubles.std()))


def test_only_spellings_of_one_value_share_a_category(db, zoo):
    features = fits.features(db, "zoo_model")
    assert features["word"]["values"] == [None, "", "Male", "NULL", "\\", "it's", "猫"]
    assert features["flag"]["values"] == [None, "false", "true"]
    assert features["padded"]["values"] == ["ab", "abcd"]
    assert len([text for text in zoo if '"word"' in text and "'male ' counts as 'Male'" in text]) == 1
    assert len([text for text in zoo if '"accent"' in text and "Unicode form" in text]) == 1


def test_rare_categories_beyond_the_cap_share_one(db, zoo):
    town = fits.features(db, "zoo_model")["town"]
    assert len(town["values"]) == 100 and town["has_other"]
    assert {f"town {number}" for number in range(1, 31)} <= set(town["values"])
    assert 'column "town" has 110 values; all but the commonest 100 share one category' in zoo


def arrays(elements, *shape):
    for size in reversed(shape):
        elements = st.lists(elements, min_size=size, max_size=size)
    return elements


ZONES = st.sampled_from([dt.timezone(dt.timedelta(minutes=minutes)) for minutes in (0, -480, 345)])
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
VALUES = {
    "small": st.integers(-(2**15), 2**15 - 1),
    "whole": st.integers(-(2**31), 2**31 - 1),
    "big": st.integers(-(2**63), 2**63 - 1),
    "single": st.floats(-(2.0**60), 2.0**60, width=32, allow_subnormal=False),
    "double": st.floats(-1e20, 1e20, allow_subnormal=False),
    "exact": st.decimals(Decimal("-1e25"), Decimal("1e25"), places=12),
    "positive": st.integers(1, 1000),
    "day": st.dates(),
    "moment": st.datetimes(),
    "instant": st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1), timezones=ZONES),
    "flag": st.booleans(),
    "word": st.sampled_from(["NULL", "null", "", "it's", "猫", "Male", "male", "male ", "\\"]) | TEXT,
    "short": st.sampled_from(["a", "a ", " a", "b"]) | TEXT,
    "padded": st.sampled_from(["ab", "ab ", " ab", "abcd"]) | TEXT,
    "mood": st.sampled_from(["sad", "ok", "glad", "new"]),
    "town": st.integers(0, 120).map("town {}".format),
}
ARRAY_VALUES = {
    "pixels": arrays(st.floats(-(2.0**20), 2.0**20, width=32, allow_subnormal=False), 2, 2),
    "doubles": arrays(st.floats(-1e6, 1e6, allow_subnormal=False), 2),
}


@settings(max_examples=12)
@given(st.fixed_dictionaries({**{name: st.none() | each for name, each in VALUES.items()}, **ARRAY_VALUES}))
def test_any_value_gives_the_same_numbers_in_every_form(db, zoo, values):
    # One drawn value in each row, so that a large one cannot hide another's error.
    db.run("DROP TABLE IF EXISTS drawn; CREATE TABLE drawn (LIKE zoo)")
    db.run("INSERT INTO drawn SELECT * FROM zoo WHERE id <= %s", [len(values)])
    expected = db.dicts("SELECT * FROM drawn ORDER BY id")
    for row, (name, value) in zip(expected, values.items(), strict=True):
        row[name] = value
        db.run(f'UPDATE drawn SET "{name}" = %s WHERE id = %s', [value, row["id"]])
    assert_forms_agree(db, "drawn", expected)


@pytest.mark.parametrize(
    "replacements",
    [
        {"whole": "whole::bigint", "pixels": "pixels::int[]", "mood": "mood::text", "flag": "flag::integer"},
        {"whole": "whole::numeric(9, 2)", "pixels": "pixels::smallint[]", "day": '"day"::timestamp'},
        {"whole": "whole::float8", "pixels": "pixels::float8[]", "single": "single::numeric"},
        {"pixels": "pixels::numeric[]", "flag": "left(flag::text, 1)", "doubles": "doubles::numeric[]"},
        {"pixels": "('[0:1][-3:-2]=' || pixels::text)::real[]", "word": "word::varchar"},
    ],
)
def test_another_type_for_the_same_values_gives_the_same_prediction(db, zoo, replacements):
    view_with(db, **replacements)
    assert_forms_agree(db, "changed", first_rows(db))


def test_nan_is_null_in_every_form(db, zoo):
    view_with(db, double="'NaN'::float8", exact="'NaN'::numeric", single="'NaN'::real")
    missing = dict.fromkeys(["double", "exact", "single"])
    assert_forms_agree(db, "changed", [{**row, **missing} for row in first_rows(db)])


def test_an_element_too_small_for_real_is_zero(db, zoo):
    view_with(db, doubles="ARRAY[-1.5e-60, doubles[2]]::float8[]")
    assert_forms_agree(db, "changed", [{**row, "doubles": [0, row["doubles"][1]]} for row in first_rows(db)])


def test_dates_before_the_common_era_and_after_9999_agree_in_every_form(db, zoo):
    view_with(db, day="CASE id % 2 WHEN 0 THEN date '0044-03-15 BC' ELSE date '12345-06-07' END")
    seconds = db.column('SELECT extract(epoch FROM "day") FROM changed ORDER BY id')
    assert_forms_agree(db, "changed", [{**row, "day": each} for row, each in zip(first_rows(db), seconds, strict=True)])


@pytest.fixture
def row(db, zoo):
    return db.value("SELECT row_to_json(z) FROM zoo z WHERE id = 14")


def predict(db, row):
    return db.value("SELECT madlib_predict('zoo_model', %s)", [json.dumps(row)])


def test_json_may_quote_its_numbers_and_have_other_keys(db, row):
    quoted = {**row, "exact": "3.5", "small": " 0 ", "flag": None, "moment": "2020-01-05 02:00", "other": [{}]}
    assert predict(db, quoted) == predict(db, row)
    assert predict(db, {**row, "exact": "4.5"}) != predict(db, row)


def test_json_null_is_the_mean_and_a_missing_key_is_an_error(db, row):
    assert predict(db, {**row, "exact": None}) == predict(
        db, {**row, "exact": db.value("SELECT avg(exact)::text FROM zoo")}
    )
    del row["exact"]
    error = db.error("SELECT madlib_predict('zoo_model', %s::jsonb)", [json.dumps(row)])
    assert (error.sqlstate, error.message_primary) == ("42703", 'the input has no column "exact"')
    row["Small"] = row.pop("small")
    error = db.error("SELECT madlib_predict('zoo_model', %s::jsonb)", [json.dumps(row)])
    assert error.message_primary == 'the input has no columns "small", "exact"'
    assert error.message_hint == 'The input has a similar name: "Small".'


@pytest.mark.parametrize(
    ("name", "value"),
    [("exact", "3,5"), ("exact", ""), ("exact", True), ("exact", [1]), ("day", "01/02/2024"), ("day", "2023-02-29"),
     ("day", 20240131), ("flag", "maybe")],
)  # fmt: skip
def test_json_that_cannot_be_read_is_an_error_that_names_the_column(db, row, name, value):
    error = db.error("SELECT madlib_predict('zoo_model', %s)", [json.dumps({**row, name: value})])
    assert error.sqlstate == "42804" and f'"{name}"' in error.message_primary


@pytest.mark.parametrize(
    ("name", "sql", "words"),
    [
        ("single", "'-Infinity'::real", "infinity"),
        ("day", "'infinity'::date", "infinity"),
        ("instant", "'-infinity'::timestamptz", "infinity"),
        ("pixels", "'{{1,2},{3,NaN}}'::real[]", "NaN"),
        ("doubles", "'{1,1e300}'::float8[]", "infinity"),
        ("pixels", "'{{1,2},{3,NULL}}'::real[]", '"pixels" has an array with a NULL element'),
        ("pixels", "NULL", "shape [2, 2], but a row has NULL"),
        ("pixels", "'{}'", "shape [2, 2], but a row has an empty array"),
        ("pixels", "'{1,2,3,4}'", "shape [2, 2], but a row has an array of shape [4]"),
        ("doubles", "'{1,2,3}'", "shape [2], but a row has an array of shape [3]"),
    ],
)
def test_one_bad_value_is_an_error_that_names_its_column_in_every_form(db, zoo, name, sql, words):
    view_with(db, **{name: f'CASE id WHEN 7 THEN {sql} ELSE "{name}" END'})
    for error in [
        db.error("SELECT madlib_predict('zoo_model', c) FROM changed c"),
        db.error("SELECT madlib_predict_table('zoo_model', 'changed', 'predicted', 'id')"),
    ]:
        assert error.sqlstate == "22000"
        assert f'column "{name}"' in error.message_primary and words in error.message_primary
    assert "predicted" not in fits.relations(db)


@pytest.mark.parametrize(
    ("name", "sql", "words"),
    [
        ("day", "'infinity'::date", "infinity"),
        ("pixels", "'{{1,2},{3,Infinity}}'::real[]", "infinity"),
        ("pixels", "'{1,2,3}'", "shape [2, 2], but a row has an array of shape [3]"),
    ],
)
def test_one_bad_value_stops_a_fit(db, zoo, name, sql, words):
    view_with(db, **{name: f'CASE id WHEN 1 THEN {sql} ELSE "{name}" END'})
    error = fits.refusal(db, "changed", "y", features=[name])
    assert error.sqlstate == "22000"
    assert f'column "{name}"' in error.message_primary and words in error.message_primary


def test_a_table_that_lacks_a_feature_or_has_text_for_it_is_refused(db, zoo):
    db.run('CREATE VIEW narrow AS SELECT id, small, whole AS "Whole", y FROM zoo')
    error = db.error("SELECT * FROM madlib_evaluate('zoo_model', 'narrow')")
    assert error.sqlstate == "42703" and '"whole"' in error.message_primary and '"Whole"' in error.message_hint
    view_with(db, exact="exact::text")
    error = db.error("SELECT madlib_predict_table('zoo_model', 'changed', 'predicted', 'id')")
    assert error.sqlstate == "42804" and '"exact"::float8' in error.message_hint


@pytest.mark.parametrize(
    ("name", "sql", "expected", "hint"),
    [
        ("exact", "exact::money", "a number", 'Cast it in a view: "exact"::numeric'),
        ("exact", "flag", "a number", 'Cast it in a view: "exact"::integer'),
        ("day", '"day"::text', "a date or a timestamp", 'Cast it in a view: "day"::timestamp,'),
        ("day", "small", "a date or a timestamp", "Make such a column in a view."),
        ("doubles", "doubles::text", "an array of numbers", 'Cast it in a view: "doubles"::real[]'),
        ("doubles", "small", "an array of numbers", "Make such a column in a view."),
    ],
)
def test_a_feature_whose_type_changed_gets_a_cast_only_if_there_is_one(db, zoo, name, sql, expected, hint):
    view_with(db, **{name: sql})
    error = db.error("SELECT * FROM madlib_evaluate('zoo_model', 'changed')")
    assert error.message_primary.endswith(f"the model expects {expected}") and error.message_hint.startswith(hint)


def test_huge_and_tiny_values_learn_as_their_rescaled_twins_do(db):
    db.run("""CREATE TABLE twins AS SELECT i AS id, (i * 7 % 64)::float8 AS a, (i * 11 % 32)::float8 AS b,
                  (i * 7 % 64 - i * 11 % 32)::float8 AS y FROM generate_series(1, 128) i;
              CREATE VIEW extremes AS SELECT id, a + 1e15 AS a, b * 1e-12 AS b, y + 1e15 AS y FROM twins""")
    for source in "twins", "extremes":
        # One batch, since the order of the rows follows their values.
        fits.fit(db, source, f"{source}_model", "y", epochs=40, batch_size=128, shards=1, **fits.LINEAR)
    assert fits.evaluate(db, "extremes_model", "extremes")["r2"] > 0.95
    # Near 1e15 a mean is held to the nearest eighth.
    assert fits.raw(db, "extremes_model", "extremes") == pytest.approx(fits.raw(db, "twins_model", "twins"), abs=0.03)
    answers = np.array(fits.predicted_table(db, "extremes_model", "extremes", "prediction - 1e15"))
    # This is the same 0.03, times the target's standard deviation of 20.
    assert answers == pytest.approx(fits.predicted_table(db, "twins_model", "twins"), abs=0.6)


def test_a_lone_array_keeps_its_shape_and_trains_alike_in_any_type(db):
    db.run("""CREATE TABLE images AS SELECT i AS id, ARRAY[[i % 2, i % 3, 7], [i % 5, 9, 255]]::real[] AS x,
                  i % 2 = 0 AS y FROM generate_series(1, 40) i;
              CREATE VIEW shifted AS SELECT id, ('[0:1][0:2]=' || x::text)::numeric[] AS x, y FROM images""")
    for source in "images", "shifted":
        fits.fit(db, source, f"{source}_model", "y", epochs=1, architecture=[])
    assert fits.weights(db, "images_model") == fits.weights(db, "shifted_model")
    assert db.value("SELECT model_arch FROM images_model")["config"]["layers"][0]["config"]["batch_shape"] == [
        None,
        2,
        3,
    ]
    for form in "x", "x::smallint[]", "to_json(x)":
        query = f"SELECT madlib_predict_raw('images_model', {form}) FROM images ORDER BY id"
        assert db.column(query) == fits.raw(db, "images_model", "images").tolist()
