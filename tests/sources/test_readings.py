"""Columns that need reading: each gives the result of its clean twin, in every function and form of input."""

import json

import pytest

from tests.support import fits
from tests.support.networks import layer, sequential

QUICK = {"architecture": [], "epochs": 1, "shards": 1}
DAY = "date '2023-12-20' + i"
MOMENT = "timestamp '2024-02-27 00:00:00' + i * interval '311 minutes'"
CENTS = "(i * 7919 % 300000 / 100.0)::numeric(9, 2)"
GRAMS = "25 * (i * 37 % 200 + 4)"


def grouped(number, marks=",."):
    return f"translate(to_char({number}, 'FM999,999,990.00'), ',.', '{marks}')"


# Each name has its untidy and its clean value.
TWINS = {
    "plain": ("CASE WHEN i % 9 = 0 THEN 'NA' WHEN i % 9 = 1 THEN '' ELSE ' ' || i % 41 / 8.0 END",
              "CASE WHEN i % 9 > 1 THEN i % 41 / 8.0 END"),
    "few": ("(i % 4)::text", "i % 4"),
    "euros": (grouped(CENTS, ".,") + " || ' €'", CENTS),
    "french": ("replace(" + grouped(CENTS, " ,") + ", ' ', '\N{NARROW NO-BREAK SPACE}')", CENTS),
    "ledger": (f"CASE i % 3 WHEN 0 THEN '($' || {grouped(CENTS)} || ')' WHEN 1 THEN '-$' || {grouped(CENTS)} "
               f"ELSE '$' || {grouped(CENTS)} END", f"{CENTS} * CASE i % 3 WHEN 2 THEN 1 ELSE -1 END"),
    "grams": (f"to_char({GRAMS}, 'FM9,990') || ' g'", GRAMS),
    "mass": (f"CASE WHEN i % 4 = 0 THEN ({GRAMS} / 1000.0)::float8 || 'kg' ELSE {GRAMS} || 'g' END", GRAMS),
    "typed": ("CASE i WHEN 5 THEN '12..5' WHEN 6 THEN 'not asked' ELSE i % 50 || '%' END",
              "CASE WHEN i NOT IN (5, 6) THEN i % 50 END"),
    "nan": ("CASE WHEN i % 7 = 0 THEN 'NaN'::float8 ELSE i % 11 END", "CASE WHEN i % 7 > 0 THEN i % 11 END::float8"),
    "british": (f"to_char({DAY}, 'DD/MM/YYYY')", DAY),
    "american": (f"to_char({MOMENT}, 'FMMM/FMDD/YY FMHH12:MI AM')", MOMENT),
    "oracle": (f"to_char({DAY}, 'DD-MON-YY')", DAY),
    "short": (f"to_char({DAY}, 'YY-MM-DD')", DAY),
    "compact": (f"to_char({DAY}, 'YYYYMMDD')", DAY),
    "period": (f"to_char({DAY}, 'YYYY-MM')", f"date_trunc('month', ({DAY})::timestamp)"),
    "spelt": (f"to_char({DAY}, 'FMMonth FMDD, YYYY')", DAY),
    "mailed": (f"""to_char({MOMENT}, 'Dy, DD Mon YYYY HH24:MI:SS "GMT"')""", f"({MOMENT}) AT TIME ZONE 'UTC'"),
    "merged": (f"to_char({DAY}, CASE i % 4 WHEN 0 THEN 'FMDDth Month YYYY' ELSE 'YYYY-MM-DD' END)", DAY),
    "delay": ("(i % 30 * interval '1 day' + i % 4 * interval '5 hours')::text", "i % 30 * 86400 + i % 4 * 18000"),
    "iso": (f"""to_char({MOMENT}, 'YYYY-MM-DD"T"HH24:MI:SS+02:00')""",
            f"({MOMENT} - interval '2 hours') AT TIME ZONE 'UTC'"),
    "seen_at": (f"extract(epoch FROM {MOMENT})::int8", f"({MOMENT}) AT TIME ZONE 'UTC'"),
    "x": (f"(extract(epoch FROM {MOMENT})::int8 * 1000)::text", f"({MOMENT}) AT TIME ZONE 'UTC'"),
    "bare": ("to_json(i % 9)", "i % 9"),
    "fee": (f"{CENTS}::money", CENTS),
    "wait": ("i % 30 * interval '5 hours'", "i % 30 * 18000"),
    "opens": ("time '06:00' + i % 40 * interval '10 minutes'", "21600 + i % 40 * 600"),
    "sap": (f"{CENTS} || CASE WHEN i % 3 = 0 THEN '-' ELSE '' END", f"{CENTS} * CASE i % 3 WHEN 0 THEN -1 ELSE 1 END"),
    "excel": (f"CASE WHEN i % 5 > 0 THEN ' $ -  ' ELSE ' $   ' || {CENTS} END", f"{CENTS} * (i % 5 = 0)::int"),
    "swiss": ("'CHF ' || i % 45 || '.-'", "i % 45"),
    "salary": ("to_char(52340 + i * 7919 % 9000, 'FM$99,999')", "52340 + i * 7919 % 9000"),
    "born": ("to_char(date '1940-03-01' + i * 200, 'DD/MM/YY')", "date '1940-03-01' + i * 200"),
    "stamped": (f"to_char({MOMENT}, 'DD-MON-YY HH12.MI.SS.US AM')", MOMENT),
    "korean": (f"to_char({DAY}, 'YYYY. MM. DD.')", DAY),
    "japanese": (f"to_char({DAY}, 'YYYY年FMMM月FMDD日')", DAY),
    "flight": ("i % 9 || (ARRAY['h ', 'hr'])[i % 2 + 1] || i % 60 || 'm'", "i % 9 * 3600 + i % 60 * 60"),
    "video": ("'PT' || i % 9 || 'H' || i % 60 || 'M'", "i % 9 * 3600 + i % 60 * 60"),
    "race": ("CASE WHEN i % 50 < 30 THEN 30 + i % 50 || ':15' ELSE '1:' || i % 50 - 20 || ':15' END",
             "15 + 60 * (i % 50 + CASE WHEN i % 50 < 30 THEN 30 ELSE 40 END)"),
    "lap": ("i % 3 || ':' || 10 + i % 50", "i % 3 * 3600 + (10 + i % 50) * 60"),
}  # fmt: skip
WHOLES = {
    "place": "point(i % 13 / 4.0, -i % 7)",
    "spot": "40.25 + i % 23 || ', ' || -3.5 - i % 7",
    "log": r"""CASE WHEN i % 6 = 0 THEN '' ELSE
        '{"ms": ' || i % 31 || ', "by": {"os": "S\u0041\"' || i % 2 || '", "at": [[], null]}}' END""",
    "car": """('{"fuel": "' || (ARRAY['gas', 'oil'])[i % 2 + 1] || '", "one": 1, "list": [], "extras": '
        || (ARRAY['["roof, glass", "tow \\"bar\\""]', '"roof, glass"', '[{"a": 1}]', '["seats"]'])[i % 4 + 1]
        || CASE WHEN i % 5 > 0 THEN ', "engine": {"kw": ' || i % 90 || ', "size": "' || i % 30 || ',5 l"}' ELSE '' END
        || '}')::json""",
}
PIECES = {
    "place.x": "i % 13 / 4.0",
    "place.y": "-i % 7",
    "spot.x": "40.25 + i % 23",
    "spot.y": "-3.5 - i % 7",
    "log.by.os": """CASE WHEN i % 6 > 0 THEN 'SA"' || i % 2 END""",
    "log.ms": "CASE WHEN i % 6 > 0 THEN i % 31 END",
    "car.engine.kw": "CASE WHEN i % 5 > 0 THEN i % 90 END",
    "car.engine.size": "CASE WHEN i % 5 > 0 THEN i % 30 + 0.5 END",
    "car.extras": """CASE i % 4 WHEN 0 THEN ARRAY['roof, glass', 'tow "bar"'] WHEN 1 THEN ARRAY['roof, glass']
        WHEN 3 THEN ARRAY['seats'] END""",
    "car.fuel": "(ARRAY['gas', 'oil'])[i % 2 + 1]",
}
# These only look like numbers or times.
UNREAD = {
    "postal": "lpad((i % 25 * 401)::text, 5, '0')",
    "zip": "(10115 + i % 25)::text",
    "contact": "(4155550100 + i % 25 * 1013)::text",
    "rooms": "(ARRAY['1', '2', '3 or more'])[i % 3 + 1]",
    "seat": "i % 5 + 1 || (ARRAY['A', 'C', 'F'])[i % 3 + 1]",
    "release": "'1.' || i % 3 || '.1' || i % 4",
    "host": "'192.168.10' || i % 3 || '.20' || i % 4",
    "exported": "CASE WHEN i % 2 = 0 THEN '01/02/2024' END",
    "broken": """'{"a": ' || (ARRAY['1}', '2}', '01}'])[i % 3 + 1]""",
    "revenue": "1200000000 + i * 7919 % 1000 * 400000",
    "order_id": "1700000000 + i * 7919 % 1000 * 4000",
}
TARGET = "i * 31 % 2000 + 0.5"


def make(db, table, columns, target):
    listed = ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())
    db.run(f"CREATE TABLE {table} AS SELECT i AS id, {listed}, {target} AS y FROM generate_series(1, 120) i")


@pytest.fixture(scope="module")
def twins(db):
    untidy, clean = ({name: pair[side] for name, pair in TWINS.items()} for side in (0, 1))
    written = f"CASE WHEN i = 3 THEN 'n/a' ELSE {grouped(TARGET, '.,')} || ' kr' END"
    make(db, "untidy", {**untidy, **WHOLES, **UNREAD}, written)
    make(db, "clean", {**clean, **PIECES, **UNREAD}, f"CASE WHEN i = 3 THEN 'NaN' ELSE {TARGET} END")
    db.run("BEGIN; SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL TimeZone = 'Asia/Kathmandu'")
    fits.fit(db, "untidy", "m", "y", **QUICK)
    db.run("COMMIT")
    fits.fit(db, "clean", "clean_model", "y", **QUICK)


def details(db, model):
    return dict(db.rows("SELECT name, details FROM madlib_describe(%s) WHERE part <> 'layer'", [model]))


def by_row(db, source, form="r"):
    return db.column(f"SELECT madlib_predict('m', {form})::float8 FROM {source} r ORDER BY id")


def test_an_untidy_table_gives_the_model_of_the_clean_one(db, twins):
    assert list(fits.features(db, "m")) == [*TWINS, *PIECES, *UNREAD]
    assert fits.features(db, "m") == fits.features(db, "clean_model")
    assert fits.weights(db, "m") == fits.weights(db, "clean_model")


def test_describe_shows_each_reading_and_codes_have_none(db, twins):
    shown = details(db, "m")
    for name, phrase in {
        "euros": "read as a number with a decimal comma, in €;",
        "mass": "read as a number with a decimal point, in g;",
        "british": "read as a date, day first;",
        "american": "read as a date, month first, with years from 1970;",
        "x": "read as milliseconds since 1970;",
        "opens": "read as seconds since midnight;",
        "place.y": """read from "place" as a point's y;""",
        "y": "read as a number with a decimal comma, in kr;",
    }.items():
        assert shown[name].startswith(phrase)
    assert [name for name in UNREAD if shown[name].startswith("read")] == []


@pytest.mark.parametrize("source", ["untidy", "clean"])
def test_a_row_and_a_table_are_read_alike_before_and_after_the_columns_get_their_types(db, twins, source):
    expected = pytest.approx(fits.predicted_table(db, "clean_model", "clean"), abs=0.01)
    db.run("BEGIN; SET LOCAL DateStyle = 'German'; SET LOCAL TimeZone = 'America/Lima'")
    forms = by_row(db, source), by_row(db, source, "row_to_json(r)"), fits.predicted_table(db, "m", source)
    # Above a LIMIT, Greenplum predicts on its coordinator.
    first = db.column(f"SELECT madlib_predict('m', r)::float8 FROM (SELECT * FROM {source} ORDER BY id LIMIT 3) r")
    db.run("ROLLBACK")
    assert all(answers == expected for answers in forms)
    assert first == forms[0][:3]


def test_the_functions_that_evaluate_a_model_read_its_columns(db, twins):
    for call in "madlib_evaluate(%s, %s)", "madlib_drift(%s, %s)", "madlib_importance(%s, %s, 1)":
        untidy, clean = (db.rows(f"SELECT * FROM {call}", each) for each in (["m", "untidy"], ["clean_model", "clean"]))
        assert [row[0] for row in untidy] == [row[0] for row in clean]
        assert [row[1] for row in untidy] == pytest.approx([row[1] for row in clean], rel=1e-4, abs=1e-6)
    explained = "SELECT * FROM madlib_explain(%s, (SELECT r FROM {} r WHERE id = 1))"
    assert db.rows(explained.format("untidy"), ["m"]) == db.rows(explained.format("clean"), ["clean_model"])


def test_a_warm_start_and_an_import_keep_the_readings(db, twins):
    for source, model in ("untidy", "m"), ("clean", "clean_model"):
        db.run("SELECT madlib_copy(%s, %s)", [model, f"{source}_again"])
        fits.fit(db, source, f"{source}_again", "y", epochs=1, warm_start=True, shards=1)
    assert fits.weights(db, "untidy_again") == fits.weights(db, "clean_again")
    db.run("SELECT madlib_import('imported', madlib_export('m'))")
    assert details(db, "imported") == details(db, "m")


def with_value(db, name, value):
    return json.dumps({**db.value("SELECT row_to_json(r) FROM untidy r WHERE id = 1"), name: value})


@pytest.mark.parametrize(
    ("name", "value", "same"),
    [("euros", "12.50 €", None), ("euros", "12,50 $", None), ("grams", "2 kg", None), ("plain", "1,5", None),
     ("british", "02/13/2024", None), ("british", "29/02/2023", None), ("euros", "2.000,50 EUR", 2000.5),
     ("british", "01.02.24", "2024-02-01"), ("lap", "1:30.5", 5430), ("born", "01/02/50", "1950-02-01")],
)  # fmt: skip
def test_a_value_written_another_way_is_the_same_value_or_a_missing_one(db, twins, name, value, same):
    first, second = (db.value("SELECT madlib_predict('m', %s)", [with_value(db, name, each)]) for each in (value, same))
    assert first == second
    assert (first == db.value("SELECT madlib_predict('m', %s)", [with_value(db, name, None)])) == (same is None)


def test_a_time_since_1970_in_another_unit_is_an_error(db, twins):
    error = db.error("SELECT madlib_predict('m', %s)", [with_value(db, "seen_at", 1709000000000)])
    assert error.sqlstate == "42804" and 'column "seen_at" has a value that cannot' in error.message_primary


def test_nan_in_a_row_is_a_missing_value(db, twins):
    row = db.value("SELECT row_to_json(r) FROM untidy r WHERE id = 1")
    rows = [json.dumps({**row, "nan": each, "plain": each}) for each in (None, "NaN", float("nan"))]
    assert len({db.value("SELECT madlib_predict('m', %s)", [each]) for each in rows}) == 1


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("i % 9 + 1 || '.' || 100 + i", ["decimal_point", "decimal_comma"]),
        ("i % 12 + 1 || '/' || i % 11 + 1 || '/2024'", ["day_first", "month_first"]),
    ],
)
def test_two_readings_that_fit_and_disagree_are_an_error_until_one_is_chosen(db, sql, words):
    source = f"SELECT {sql} AS v, sin(i) AS y FROM generate_series(1, 60) i"
    error = fits.refusal(db, source, "y")
    assert error.sqlstate == "22000" and 'column "v" is ambiguous' in error.message_primary
    assert all(word in error.message_detail for word in words) and words[0] in error.message_hint
    fits.fit(db, source, "chosen", "y", encoding=json.dumps({"v": words[1]}), replace=True, **QUICK)
    assert words[1].replace("_", " ") in details(db, "chosen")["v"]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("i || (ARRAY['.5', ',5'])[i % 2 + 1]", "decimal point and decimal comma"),
        ("(ARRAY['$', '$', '€'])[i % 3 + 1] || i", "the currencies $ and €"),
    ],
)
def test_a_column_that_no_one_reading_fits_is_an_error(db, sql, words):
    error = fits.refusal(db, f"SELECT {sql} AS v, sin(i) AS y FROM generate_series(1, 60) i", "y")
    assert error.message_primary == f'column "v" mixes {words}'


def test_an_encoding_that_does_not_fit_the_values_is_refused(db, twins):
    error = fits.refusal(db, "untidy", "y", features=["british"], encoding='{"british": "month_first"}')
    assert error.sqlstate == "22023" and '"british" cannot have the encoding "month_first"' in error.message_primary


def test_a_network_that_states_its_inputs_gets_no_column_that_it_did_not_ask_for(db, twins):
    network = sequential([1], layer("Dense", units=1))
    result = fits.fit(db, "SELECT euros, fee, car, y FROM untidy", "narrow", "y", architecture=network, epochs=1)
    assert result["features"] == ["euros"]


def test_dates_in_a_text_hold_out_the_latest_rows_and_classes_stay_text(db):
    db.run(f"""CREATE TABLE dated AS SELECT i AS id, to_char({DAY}, 'DD.MM.YYYY') AS day, (i % 5)::text || ',5' AS v,
                   CASE WHEN i = 9 THEN 'NA' ELSE (i % 2)::text END AS y FROM generate_series(1, 60) i""")
    fits.fit(db, "dated", "dated_model", "y", validation_by="day", validation_split=0.2, **QUICK)
    assert fits.notices(db, 'the latest by "day"')
    assert set(fits.predicted_table(db, "dated_model", "dated")) <= {"0", "1"}
    assert db.value("SELECT sum(rows) FROM madlib_confusion('dated_model', 'dated')") == 59
    assert db.column("SELECT DISTINCT fold FROM madlib_cross_validate('dated_model', 'dated', 2) ORDER BY 1") == [1, 2]


def test_a_time_with_or_without_a_zone_is_cast_as_the_server_would(db, twins):
    """The column american was a timestamp in training, and iso a timestamptz."""
    others = ", ".join(f'"{name}"' for name in [*TWINS, *PIECES, *UNREAD] if name not in ("american", "iso"))
    db.run("SET TimeZone = 'America/Lima'")  # SET LOCAL does not reach all of Greenplum's processes.
    db.run(f"CREATE TABLE swapped AS SELECT id, american::timestamptz, iso::timestamp, {others} FROM clean")
    expected = pytest.approx(fits.predicted_table(db, "clean_model", "clean"), abs=0.001)
    rows = db.column("SELECT madlib_predict('clean_model', r)::float8 FROM swapped r ORDER BY id")
    table = fits.predicted_table(db, "clean_model", "swapped")
    db.run("RESET TimeZone")
    assert rows == expected and table == expected


def test_a_repeated_fit_reads_the_target_as_the_first_did(db):
    db.run("""CREATE TABLE graded AS
              SELECT sin(i) AS x, CASE WHEN i % 6 = 0 THEN 'NA' ELSE (1 + i % 4 / 2)::text END AS y
              FROM generate_series(1, 60) i""")
    assert fits.fit(db, "graded", "grades", "y", **QUICK)["rows"] == 50
    weights = fits.weights(db, "grades")
    for _ in range(2):
        assert db.value("SELECT madlib_refit('grades', 'graded')")["rows"] == 50
        assert fits.weights(db, "grades") == weights
    many = "SELECT x, (row_number() OVER (ORDER BY x) % 20)::text AS y FROM graded"
    assert db.value("SELECT madlib_refit('grades', %s)", [many])["task"] == "classification"
    assert fits.fit(db, "graded", "stated", "y", task="classification", **QUICK)["rows"] == 60
    assert db.value("SELECT madlib_refit('stated', 'graded')")["rows"] == 60


@pytest.fixture(scope="module")
def documents(db):
    """One training row has escapes that jsonb refuses."""
    db.run(r"""CREATE TABLE documents AS SELECT i AS id, i % 7 + i % 2 AS y,
                   ('{"n": ' || i % 7 || ', "c": "' || chr(97 + i % 2)
                    || CASE i WHEN 1 THEN '\u0000' ELSE '' END || '"}')::json AS d
               FROM generate_series(1, 60) i""")
    assert fits.fit(db, "documents", "of_documents", "y", exclude=["id"], **QUICK)["features"] == ["d.c", "d.n"]


def document_queries(document):
    row = f"SELECT 1 AS id, $j${document}$j$::json AS d"
    return [
        f"SELECT madlib_predict('of_documents', r)::float8 FROM ({row}) r",
        f"SELECT madlib_predict('of_documents', r)::float8 FROM (SELECT d::text FROM ({row}) typed) r",
        f"SELECT prediction::float8 FROM madlib_score('of_documents', $q${row}$q$, 'id')",
    ]


@pytest.mark.parametrize(
    ("document", "same"),
    [
        (r'{"n": 2, "c": "b\u0000\u0000", "\u0000": [1e999]}', '{"n": 2, "c": "b"}'),
        (r'{"n": 1e-999, "c": "\ud800b"}', '{"n": 0, "c": "b"}'),
        (r'{"n": 2, "c": "b\\u0000"}', '{"n": 2, "c": "unseen"}'),
    ],
)
def test_json_that_jsonb_or_a_float_cannot_hold_is_read_alike_in_a_row_and_a_table(db, documents, document, same):
    expected = db.value(document_queries(same)[0])
    assert [*map(db.value, document_queries(document))] == pytest.approx([expected] * 3, abs=1e-4)


def test_a_json_number_beyond_a_float_is_an_error_that_names_its_key(db, documents):
    for query in document_queries('{"n": -1e999, "c": "b"}'):
        error = db.error(query)
        message = error.message_primary.partition("  (seg")[0]  # Greenplum adds the segment that raised it.
        assert error.sqlstate == "22000" and message == 'column "d.n" holds NaN or infinity'
