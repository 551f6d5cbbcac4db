"""Texts that are not the numbers beside them: words, markers, codes, and answers of yes or no."""

import json
import re
from itertools import groupby

import pytest

from pgkeras.sources.readings.backend import proposing
from tests.support import fits

QUICK = {"architecture": [], "epochs": 1, "shards": 1, "replace": True}
AMOUNT = "(10.25 + i * 37 % 101)"


def rows_with(target, name="y"):
    return f"SELECT i AS id, sin(i) AS x, {target} AS {name} FROM generate_series(1, 200) i"


def shapes_of(values, rows=10):
    def shape(value):
        return re.sub("[0-9]", "9", value)

    groups = [sorted(group) for _, group in groupby(sorted(values, key=shape), shape)]
    return [
        proposing.Shape(each[0], each[-1], rows * len(each), len(each), any(text.endswith("0") for text in each))
        for each in groups
    ]


@pytest.mark.parametrize(
    ("values", "are_codes"),
    [
        ("250.00 401.9 272.4 530.81 311", True), ("3.1 3.2 3.9 3.10 3.11", True), ("12B 3K 7B 11K", True),
        ("1K 12K 3M 11M", True), ("2E3 1E1 6E5", True), ("1 1- 2 2-", True),
        ("5 9.99 12.50", False), ("1.0 1.25 1.5 10.75", False), ("0.500000 12.50000 1.1250000", False),
        ("4 4.0 5 5.0", False), ("0.50 1.2 12", False),
        ("$2.5 $2.50 $3.75", False), ("950K 1.2M 3B", False), ("5K 12K 800", False), ("1e-3 2e3 0.5", False),
    ],
)  # fmt: skip
def test_codes_are_told_from_amounts_by_their_spelling(values, are_codes):
    shapes = shapes_of(values.split())
    assert proposing.are_spelt_like_codes(shapes, proposing.number_formats(shapes)[0]) == are_codes


@pytest.mark.parametrize(
    ("values", "are_whole"),
    [
        ("$52,340|$1,200", True), ("¥12,345|¥98,001", True), ("Rs. 5,123|Rs. 2,050", True), ("1.250 €|7.400 €", True),
        ("$3.499|$4.019", False), ("1,659 €|2,049 €", False), ("52,340|1,200", False),
    ],
)  # fmt: skip
def test_money_has_three_decimals_only_in_small_prices(values, are_whole):
    shapes = shapes_of(values.split("|"))
    assert proposing.marks_thousands(shapes, proposing.number_formats(shapes)[0], True) == are_whole


@pytest.mark.parametrize(
    ("first", "last", "are_births"),
    [(1940, 2006, False), (1950, 1965, False), (2019, 2024, False), (2025, 2060, False), (1925, 1960, True),
     (2015, 2024, True), (1995, 2040, False)],
)  # fmt: skip
def test_years_of_two_digits_stay_together(first, last, are_births):
    start = proposing.first_year([year % 100 for year in range(first, last + 1)], are_births)
    assert start <= first and last < start + 100


@pytest.mark.parametrize(
    ("word", "when", "guess"),
    [("<10", "i % 5 = 0", 10), ("Free", "i % 5 < 3", 0), ("-", "i % 5 > 0", 0), ("None", "i % 5 > 0", 0)],
)
def test_a_common_word_in_a_target_of_amounts_is_a_question(db, word, when, guess):
    error = fits.refusal(db, rows_with(f"CASE WHEN {when} THEN '{word}' ELSE {AMOUNT}::text END"), "y")
    assert error.sqlstate == "22000" and f"has numbers, but also '{word}' in" in error.message_primary
    assert json.loads(re.search("encoding := '(.*?)'", error.message_hint)[1]) == {"y": {word: guess}}


def test_a_word_gets_the_meaning_that_encoding_gives_it(db):
    target = "CASE WHEN i % 5 < 2 THEN {} WHEN i % 5 = 2 THEN {} WHEN i = 3 THEN {} ELSE {} END"
    written = rows_with(target.format("'Free'", "'-'", "'NA'", f"'$' || {AMOUNT}"))
    clean = rows_with(target.format(0, "NULL", "NULL", AMOUNT))
    fits.fit(db, written, "told", "y", encoding='{"y": ["decimal_point", {"free": 0, "-": null}]}', **QUICK)
    assert fits.notices(db, "('-' in 40 rows, 'NA' in 1 row taken as missing)")
    fits.fit(db, clean, "clean", "y", encoding='{"y": "number"}', **QUICK)
    assert fits.weights(db, "told") == fits.weights(db, "clean")
    assert fits.evaluate(db, "told", written) == pytest.approx(fits.evaluate(db, "clean", clean))
    assert not fits.notices(db, "cannot be read")
    assert "which is not text" in fits.refusal(db, clean, "y", encoding='{"y": {"free": 0}}').message_primary


def one_of(*texts):
    return f"(ARRAY{[*texts]})[1 + i % {len(texts)}]"


@pytest.mark.parametrize(
    ("name", "target", "rows", "labels"),
    [
        ("y", one_of("TRUE", "FALSE", "", "NA"), 100, ["FALSE", "TRUE"]),
        ("y", one_of("Yes", "Yes", "Y", "No", "No", "n", " ", "Yes"), 175, ["No", "Yes"]),
        ("y", one_of("T", "F", "N"), 200, ["F", "N", "T"]),
        ("y", one_of("yes", "no", "unknown"), 200, ["no", "unknown", "yes"]),
        ("y", one_of("250.00", "401.9", "311"), 200, ["250.00", "311", "401.9"]),
        ("gl_account", "(4000 + i % 25 * 10)::text", 200, [str(4000 + n * 10) for n in range(25)]),
        ("y", one_of("3 stars", "4 stars", "5 stars"), 200, ["3 stars", "4 stars", "5 stars"]),
        ("visits", one_of("1.0", "2.0", "3.0"), 200, None),
        ("y", f"CASE WHEN i % 5 > 0 THEN '$ -' ELSE '$' || {AMOUNT} END", 200, None),
        ("y", f"CASE i % 4 WHEN 0 THEN '-' WHEN 1 THEN '0' ELSE {AMOUNT}::text END", 150, None),
    ],
)
def test_a_text_target_gets_the_task_of_what_it_holds(db, name, target, rows, labels):
    result = fits.fit(db, rows_with(target, name), "chosen", name, features=["x"], **QUICK)
    assert result["rows"] + result["validation_rows"] == rows
    assert db.value("SELECT encoding -> 'targets' -> 0 -> 'labels' FROM chosen") == labels


def test_a_yes_or_no_target_is_evaluated_like_a_boolean(db):
    written = rows_with("left((sin(i) > 0)::text, CASE WHEN i % 4 = 0 THEN 0 WHEN i % 3 = 0 THEN 1 ELSE 5 END)")
    clean = rows_with("CASE WHEN i % 4 > 0 THEN sin(i) > 0 END")
    fits.fit(db, written, "answered", "y", features=["x"], task="classification", **QUICK)
    scores = fits.evaluate(db, "answered", written)
    assert "auc" in scores and scores == pytest.approx(fits.evaluate(db, "answered", clean))


def test_tags_may_be_joined_by_slashes_or_written_as_hashtags(db):
    def joined(separator, *tags):
        chosen = ", ".join(f"CASE WHEN i / {2**place} % 2 = 0 THEN '{tag}' END" for place, tag in enumerate(tags))
        return f"concat_ws('{separator}', {chosen})"

    source = rows_with(f"{joined(' / ', 'a/c', 'tv', 'hot tub')} AS extras, {joined(' ', '#sea', '#sun', '#ski')}")
    fits.fit(db, source, "tagged", "y", features=["extras"], **QUICK)
    assert sorted(fits.features(db, "tagged")["extras"]["tags"]) == ["a/c", "hot tub", "tv"]
    assert db.value("SELECT encoding -> 'targets' -> 0 -> 'labels' FROM tagged") == ["#sea", "#ski", "#sun"]


@pytest.fixture(scope="module")
def plans(db):
    db.run("""CREATE TABLE plans AS SELECT i AS id, '$' || i % 47 || '.50' AS fee,
            CASE i % 10 WHEN 0 THEN 'Unlimited' WHEN 1 THEN 'None' WHEN 2 THEN '' ELSE (i % 59)::text END AS data,
            CASE i % 10 WHEN 0 THEN 'None' WHEN 1 THEN 'NA' ELSE (i % 53)::text END AS minutes,
            CASE i / 10 % 5 WHEN 0 THEN 'None' WHEN 1 THEN 'NA' ELSE (i % 43)::text END AS texts,
            CASE i % 10 WHEN 0 THEN 100 WHEN 1 THEN 0 WHEN 2 THEN 30 ELSE i % 59 END + 0.5 AS y
        FROM generate_series(1, 400) i""")
    result = fits.fit(db, "plans", "priced", "y", exclude=["id"], epochs=15, shards=1, **fits.LINEAR)
    assert fits.notices(db, """point; "data.word" as a word in the place of a value ('', 'none', 'unlimited')""")
    return result


def test_words_are_a_category_beside_the_number_and_markers_only_if_the_target_differs(db, plans):
    assert plans["features"] == ["fee", "data", "data.word", "minutes", "minutes.word", "texts"]
    assert fits.evaluate(db, "priced", "plans")["r2"] > 0.95
    rows = db.column("SELECT madlib_predict('priced', r)::float8 FROM plans r ORDER BY id")
    assert rows == pytest.approx(fits.predicted_table(db, "priced", "plans"), abs=0.01)
    assert not fits.notices(db, "cannot be read")
    swapped = "SELECT fee, replace(data, 'None', 'Unlimited') AS data, minutes, texts FROM plans"
    verdicts = dict(db.rows("SELECT feature, verdict FROM madlib_drift('priced', %s)", [swapped]))
    assert (verdicts["data.word"], verdicts["data"]) == ("drifted", "stable")


@pytest.mark.parametrize(
    "call",
    [
        "madlib_score('priced', %s, 'id')",
        "madlib_evaluate('priced', %s)",
        "madlib_predict_table('priced', %s, 'scores', 'id', replace := true)",
        "madlib_fit(%s, 'priced', 'y', warm_start := true, epochs := 1, shards := 1)",
    ],
)
def test_a_few_unreadable_values_are_missing_and_a_majority_is_an_error(db, plans, call):
    few = "SELECT id, CASE id WHEN 7 THEN 'pending' ELSE fee END AS fee, data, minutes, texts, y FROM plans"
    db.run(f"CREATE OR REPLACE VIEW few AS {few}")
    for source in few, "few":
        db.notices.clear()
        assert db.rows(f"SELECT * FROM {call}", [source])
        assert fits.notices(db, "cannot be read") == [
            "column \"fee\" has values that cannot be read and count as missing, such as 'pending', in 1 row"
        ]
    error = db.error(f"SELECT * FROM {call}", ["SELECT id, fee, 5 || ' GB' AS data, minutes, texts, y FROM plans"])
    assert error.sqlstate == "42804" and 'most values of column "data"' in error.message_primary
    assert "'5 GB'" in error.message_detail


def test_drift_shows_unreadable_values_as_unseen(db, plans):
    source = "SELECT CASE WHEN id % 4 = 0 THEN 'pending' ELSE fee END AS fee, data, minutes, texts FROM plans"
    query = "SELECT missing, unseen, verdict FROM madlib_drift('priced', %s) WHERE feature = 'fee'"
    assert db.rows(query, [source]) == [(0, pytest.approx(0.25), "drifted")]
