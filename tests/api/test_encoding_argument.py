"""The argument `encoding` overrides what a column becomes."""

import json

import pytest

from tests.support import fits


@pytest.fixture(scope="module", autouse=True)
def _homes(db):
    db.run("""CREATE TABLE homes AS SELECT i AS id, 1000 + i % 8 AS zip, i % 5 AS rooms, 'street ' || i % 3 AS street,
                  ARRAY[i % 4, 9] AS floors, (i % 8 % 2) * 10 + i % 5 AS price FROM generate_series(1, 200) i""")
    choices = {"ZIP": " Category", "rooms": "raw", "floors": "raw", "id": "number", "price": "number"}
    fits.fit(db, "homes", "m", "price", encoding=json.dumps(choices), epochs=20, shards=1, **fits.LINEAR)


def test_describe_shows_what_each_column_became(db):
    described = {name: rest for name, *rest in db.rows("SELECT name, type, details FROM madlib_describe('m')")}
    assert described["zip"] == ["category", ", ".join(f"'{code}'" for code in range(1000, 1008))]
    assert (described["rooms"], described["floors"]) == (["number", "unscaled"], ["array", "unscaled"])
    assert described["id"][0] == "number"  # A row number, which is otherwise left out.
    assert described["price"][0] == "quantity"  # Ten whole numbers, which are otherwise classes.


def test_a_code_as_a_category_gives_what_no_line_through_it_can(db):
    assert fits.evaluate(db, "m", "homes")["r2"] > 0.98


def test_a_warm_start_keeps_the_stored_encoding_and_says_so(db):
    before = fits.features(db, "m")
    db.run("BEGIN")
    fits.fit(db, "homes", "m", "price", warm_start=True, epochs=1, shards=1, encoding='{"zip": "number"}')
    assert fits.features(db, "m") == before and len(fits.notices(db, "keeps the model's encoding")) == 1


@pytest.mark.parametrize(
    ("encoding", "message", "hint"),
    [
        ('["zip"]', "must be a JSON object", '"zip": "category"'),
        ('{"zip": 3}', "must be a JSON object", '"zip": "category"'),
        ('{"zip": "categroy"}', 'unknown encoding "categroy" for column "zip"', "category"),
        ('{"zipp": "raw"}', 'column "zipp" does not exist', "zip"),
        ('{"id": "raw"}', '"id", which features or exclude leaves out', ""),
        ('{"price": "category"}', 'the target "price" cannot have the encoding', "task"),
        ('{"street": "number"}', 'cannot have the encoding "number"; cast it in a view', ""),
        ('{"floors": "category"}', 'cannot have the encoding "category"; cast it in a view', ""),
    ],
)
def test_a_faulty_one_is_refused(db, encoding, message, hint):
    error = fits.refusal(db, "homes", "price", encoding=encoding, exclude=["id"])
    assert message in error.message_primary and hint in (error.message_hint or "")


def test_a_target_cannot_be_both_a_number_and_classes(db):
    error = fits.refusal(db, "homes", "price", encoding='{"price": "number"}', task="classification")
    assert 'cannot have the encoding "number" in a classification' in error.message_primary
