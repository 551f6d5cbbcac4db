"""Spellings of one category or label are merged, unless the rows show that they differ."""

import json

import pytest

from pgkeras.spec.spellings import Spellings, normal_form
from tests.support import fits

PEOPLE = """
CREATE TABLE people AS SELECT
    id, x, office,
    (CASE WHEN smokes THEN ARRAY['smoker', 'smoker', 'Smoker ', 'SMOKER']
     ELSE ARRAY['never', 'never', ' never', 'Never'] END)[1 + id / 7 % 4] AS habit,
    (ARRAY['Zürich', 'Zürich', 'Zürich', 'Straße', 'Straße', 'STRASSE'])[1 + id / 11 % 6] AS place,
    CASE WHEN mega THEN 'MW' WHEN id % 5 = 0 THEN 'kW' WHEN id % 35 = 1 THEN 'KW' ELSE 'mW' END AS unit,
    (ARRAY['on', 'ON'])[1 + id / 13 % 2] AS switch,
    CASE WHEN mega THEN upper(chr(97 + id / 3 % 20) || chr(97 + id / 60 % 5))
         ELSE chr(97 + id / 3 % 20) || chr(97 + id / 60 % 5) END AS token,
    100 * smokes::int + 400 * mega::int + x AS price,
    (CASE WHEN x > 0 THEN ARRAY['yes', 'yes', 'Yes'] ELSE ARRAY['no', 'no', 'NO '] END)[1 + office] AS answer,
    CASE WHEN x < -0.5 THEN 'a' WHEN x < 0.5 THEN 'A' ELSE 'b' END AS grade,
    ARRAY[(ARRAY['red', 'red', 'Red '])[1 + office], CASE WHEN x > 0 THEN 'été' END] AS colours
FROM (SELECT id, get_byte(decode(md5(id::text), 'hex'), 0) / 127.5 - 1 AS x, id / 17 % 3 AS office,
             id % 2 = 0 AS smokes, id % 3 = 0 AS mega
      FROM generate_series(1, 840) id) drawn;

CREATE TABLE respelt AS SELECT id, x, office, E'\\t' || upper(habit) AS habit, unit || ' ' AS unit, switch, token,
    CASE WHEN place LIKE 'Z%' THEN 'ZÜRICH ' ELSE 'ｓｔｒａｓｓｅ' END AS place, price,
    ' ' || initcap(answer) AS answer, ARRAY['RED', CASE WHEN x > 0 THEN 'ÉTÉ' END] AS colours
FROM people
"""


@pytest.fixture(scope="module", autouse=True)
def tables(db):
    db.run(PEOPLE)


@pytest.fixture(scope="module")
def priced(db):
    features = ["habit", "place", "unit", "switch", "token"]
    encoding = json.dumps({"switch": "exact", "token": "category"})
    fits.fit(db, "people", "priced", "price", features=features, encoding=encoding, epochs=2, **fits.LINEAR)
    return fits.features(db, "priced")


def labels(db, model):
    return db.value(f"SELECT encoding FROM {model}")["targets"][0]["labels"]


def test_case_spaces_and_unicode_form_do_not_count_but_accents_and_inner_spaces_do():
    assert len({*map(normal_form, ["Café", " CAFE\u0301\u00a0", "\ufeffｃａｆé"])}) == 1
    assert len({*map(normal_form, ["café", "cafe", "ca fé", "NULL", "", "None"])}) == 6
    known = Spellings(["MW", "kW", "mW", None])
    assert [*map(known.position, ["MW", " mW", "KW ", "mw", ""])] == [0, 2, 1, None, None]


def test_a_category_takes_its_commonest_spelling(priced):
    assert priced["habit"]["values"] == ["never", "smoker"]
    assert priced["place"]["values"] == ["Straße", "Zürich"]


def test_spellings_stay_apart_if_the_target_differs_or_the_caller_says_so(priced):
    assert priced["unit"]["values"] == ["MW", "kW", "mW"]
    assert priced["switch"]["values"] == ["ON", "on"] and not priced["switch"]["merges_spellings"]
    assert not priced["token"]["merges_spellings"]


@pytest.mark.usefixtures("priced")
def test_a_spelling_that_is_first_met_in_a_prediction_is_known(db):
    usual = fits.predicted_table(db, "priced", "people")
    assert fits.predicted_table(db, "priced", "respelt") == pytest.approx(usual, abs=1e-3)
    assert not fits.notices(db, "never saw")
    assert fits.raw(db, "priced", "respelt") == pytest.approx(fits.raw(db, "priced", "people"))


@pytest.mark.usefixtures("priced")
def test_unseen_categories_are_counted_in_all_the_rows(db):
    db.run(
        """CREATE TABLE late AS SELECT n AS id, CASE WHEN n > 1493 THEN 'pipe' ELSE habit END AS habit, place, unit,
           switch, token FROM people, generate_series(1, 1500) n WHERE id = 1"""
    )
    fits.predicted_table(db, "priced", "late")
    assert fits.notices(db, "never saw") == [
        "column \"habit\" has values that training never saw, such as 'pipe', in 7 rows"
    ]


def test_labels_that_each_office_spells_its_own_way_are_merged(db):
    fits.fit(db, "people", "agrees", "answer", features=["x", "office"], epochs=5, **fits.LINEAR)
    assert labels(db, "agrees") == ["no", "yes"]
    assert fits.evaluate(db, "agrees", "respelt")["accuracy"] > 0.95
    assert set(db.column("SELECT actual FROM madlib_confusion('agrees', 'respelt')")) == {"no", "yes"}


@pytest.mark.parametrize(
    ("target", "encoding", "expected"),
    [("grade", None, ["A", "a", "b"]), ("answer", '{"answer": "exact"}', ["NO ", "Yes", "no", "yes"])],
)
def test_labels_stay_apart_if_the_features_differ_or_the_caller_says_so(db, target, encoding, expected):
    fits.fit(db, "people", "apart", target, features=["x"], encoding=encoding, epochs=1, replace=True, **fits.LINEAR)
    assert labels(db, "apart") == expected


def test_the_labels_of_a_set_are_merged(db):
    fits.fit(db, "people", "coloured", "colours", features=["x"], epochs=5, **fits.LINEAR)
    assert labels(db, "coloured") == ["red", "été"]
    assert fits.evaluate(db, "coloured", "respelt") == pytest.approx(fits.evaluate(db, "coloured", "people"))
    assert not fits.notices(db, "never saw")
