"""Tags and ids in arrays or joined in texts, short texts and long documents, and columns of very many ids."""

import base64
import itertools
import random

import numpy as np
import pytest

from pgkeras.columns.backend.joined_tags import separator_of
from pgkeras.columns.text.worker import term_hashes
from pgkeras.columns.worker.term_counts import TermScorer
from tests.support import fits
from tests.support.soak import soak_only

EXTRAS = ["roof rack", "tow bar", "leather", "radio", "alarm", "heater", "camera", "sunroof"]
FIRST, LAST = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus"], ["Ames", "Boyd", "Cole", "Dunn", "Eads", "Fox", "Gray"]
TOWNS = [("Leeds", "UK"), ("York", "UK"), ("Lyon", "France"), ("Nice", "France")]
CLAUSES = [f"{who} said that the {what} was late" for who in ("he", "she") for what in ("bus", "parcel", "rent")]
SUBSETS = [each for size in (1, 2, 3) for each in itertools.combinations(EXTRAS, size)]


@pytest.mark.parametrize(
    ("values", "separator"),
    [
        ([",".join(each) for each in SUBSETS], ","),
        ([", ".join(each) for each in SUBSETS if len(each) > 1], ", "),
        (["|".join(each) for each in itertools.combinations(EXTRAS, 2)], "|"),
        ([f"{a};{b};{c}"[: 5 - a % 2 * 2] for a, b, c in itertools.permutations(range(6), 3)], ";"),
        ([f"{last}, {first}" for first in FIRST + LAST for last in FIRST + LAST], None),
        ([f"{last}, {first}" + ", Jr" * (first < "C") for first in FIRST for last in LAST], None),
        ([f"{'Flat 1, ' * (n % 2)}{n} Mill Lane, {town}, {land}" for n in range(9) for town, land in TOWNS], None),
        ([", ".join(each) for size in (1, 2, 3) for each in itertools.permutations(CLAUSES, size)], None),
        ([f"{a},{b}" if b else str(a) for a in range(10) for b in range(10)], None),
        ([f"{a},{b},{c}" for a, b, c in itertools.product(range(4), repeat=3)], None),
        ([" / ".join(each) for each in SUBSETS], " / "),
        ([" ".join("#" + tag.replace(" ", "") for tag in each) for each in SUBSETS], " "),
        ([" ".join(each) for each in SUBSETS], None),
        ([f"{land} / {town} / {last}" for town, land in TOWNS for last in LAST], None),
        (["NULL", "", "None", "it's", "a,b", "{x}", "é", "猫"], None),
    ],
)
def test_only_sets_are_taken_for_tags(values, separator):
    assert separator_of(values) == separator


@pytest.fixture(scope="module")
def cars(db):
    """Each column adds its own part to the price, but for the owner's name."""
    draw, rows = random.Random(0), []
    for number in range(1500):
        extras = [each for each in EXTRAS if draw.random() < 0.3]
        parts = draw.sample(range(150), draw.randint(1, 4))
        uses, is_worn = draw.sample(["taxi", "city", "farm"], draw.randint(0, 2)), draw.random() < 0.5
        word = "".join(draw.choices("bcdfghklmnprstvz", k=5))
        price = 10 * len(extras) + 15 * sum(part % 2 for part in parts) + 30 * ("taxi" in uses) - 30 * is_worn
        spelt = ", ".join(each.title() if draw.random() < 0.2 else each for each in extras) or None
        owner = f"{draw.choice(FIRST)} {word.title()}"
        note = f"{'worn' if is_worn else 'tidy'} {word}"
        rows.append((number, spelt, parts, uses, [draw.randrange(9), 1], note, owner, price, "|".join(sorted(uses))))
    columns = "extras text, parts int[], uses text[], axles int[], note text, owner text, price float8, joined text"
    fits.load(db, "every_car", f"id int, {columns}", rows)
    db.run("CREATE TABLE cars AS SELECT * FROM every_car WHERE id < 1300")
    db.run("CREATE TABLE new_cars AS SELECT * FROM every_car WHERE id >= 1300")
    fits.fit(db, "cars", "priced", "price", exclude=["id", "joined"], epochs=25)
    return fits.features(db, "priced")


def test_sets_and_short_texts_are_learnt(db, cars):
    kinds = {name: feature["kind"] for name, feature in cars.items()}
    assert kinds == {"extras": "tags", "parts": "tags", "uses": "tags", "axles": "array", "note": "text"}
    assert sorted(cars["extras"]["tags"]) == sorted(EXTRAS) and cars["parts"]["slots"]
    assert fits.evaluate(db, "priced", "new_cars")["r2"] > 0.85


@pytest.mark.usefixtures("cars")
def test_order_repeats_unknown_tags_and_the_column_s_type_do_not_count(db):
    db.run(
        """CREATE TABLE retyped AS SELECT id, string_to_array(upper(extras), ',') AS extras, parts || parts AS parts,
           'unheard of,' || array_to_string(uses, ' , ') AS uses, axles, note FROM new_cars"""
    )
    usual = fits.predicted_table(db, "priced", "new_cars")
    assert fits.predicted_table(db, "priced", "retyped") == pytest.approx(usual, abs=1e-3)
    by_row = db.column("SELECT madlib_predict('priced', r)::float8 FROM retyped r ORDER BY id")
    assert by_row == pytest.approx(usual, abs=1e-3)


@pytest.mark.usefixtures("cars")
def test_a_model_with_sets_is_explained_and_watched(db):
    row = db.value("SELECT row_to_json(c)::text FROM new_cars c WHERE id = 1300")
    shares = db.value("SELECT madlib_explain('priced', %s::jsonb)", [row])["contributions"]
    assert abs(shares["note"]) > 5 > abs(shares["axles"]) and len(shares) == 5
    assert "drifted" not in db.column("SELECT verdict FROM madlib_drift('priced', 'new_cars')")


@pytest.mark.usefixtures("cars")
def test_joined_tags_are_a_set_of_labels_and_come_back_joined(db):
    db.run("CREATE VIEW listed AS SELECT id, uses, joined || '|car' AS joined FROM cars")
    fits.fit(db, "listed", "tagger", "joined", features=["uses"], epochs=5, **fits.LINEAR)
    assert fits.evaluate(db, "tagger", "listed")["accuracy"] == 1
    assert db.value("""SELECT madlib_predict('tagger', '{"uses": ["taxi", "city"]}')""") == "car|city|taxi"
    expected = db.column("SELECT rtrim('car|' || joined, '|') FROM cars ORDER BY id")
    assert fits.predicted_table(db, "tagger", "listed") == expected


def test_a_long_page_is_read_without_its_markup_and_an_earlier_model_reads_as_it_did():
    page = f"<html><style>{'p { margin: 0 } ' * 900}</style><p class=x>Fish &amp; chips</p><!-- hidden --></html>"
    assert set(term_hashes(page, 32_000, True)) == set(term_hashes("Fish & chips"))
    assert set(term_hashes(page)) == set(term_hashes(page[:10_000]))
    short = "<p><script>alert(1)</script></p>"
    assert set(term_hashes(short, 32_000, True)) == set(term_hashes(short))


def test_a_very_long_text_is_read_by_its_words():
    found = term_hashes("and so on " * 1000 + "Refund 退款 😡", 32_000, True)
    assert len(found) == 6 and np.isin(found, term_hashes("and so on refund 退款 😡")).all()


def test_documents_that_differ_only_at_the_end_and_emoji_are_read(db):
    db.run(
        """CREATE TABLE letters AS SELECT n AS id, n % 2 + n / 2 % 2 * 2 AS sort,
               repeat('these terms apply ', 700) || (ARRAY['refund', 'parcel'])[1 + n % 2] || ' order ' || n
                   || repeat(' and so on', (n = 1)::int * 100000) AS body,
               (ARRAY['🙂', '😠'])[1 + n / 2 % 2] || (ARRAY['📦', '🚚', '👀', '💬', '🙏'])[1 + n % 5]
                   || (ARRAY['📦', '🚚', '👀', '💬', '🙏', '🔔', '📞'])[1 + n % 7] AS reply
           FROM generate_series(1, 120) n"""
    )
    fits.fit(db, "letters", "sorter", "sort", exclude=["id"], task="classification", epochs=20, **fits.LINEAR)
    assert {name: each["kind"] for name, each in fits.features(db, "sorter").items()} == {
        "body": "text",
        "reply": "text",
    }
    assert fits.notices(db, "cut") == [
        'column "body" has 1 value of more than 1000000 characters; the rest of each is cut'
    ]
    assert fits.evaluate(db, "sorter", "letters")["accuracy"] > 0.95


@pytest.mark.parametrize("as_target", [np.int32, np.float64, lambda has: np.c_[has, has].astype(np.float32)])
def test_a_document_s_terms_are_scored_by_what_they_tell_of_the_target(as_target):
    draw = np.random.default_rng(0)
    has = draw.random(400) < 0.2
    scorer = TermScorer(lambda terms: terms, 100, 100)
    scorer.add_with_target([np.r_[draw.choice(50, 20), [77] * int(each)].astype(int) for each in has], as_target(has))
    report = scorer.report()
    terms, scores = (
        np.frombuffer(base64.b64decode(report[key]), form) for key, form in (("terms", "<u4"), ("scores", "<f4"))
    )
    assert scores[terms[::2] == 77] > 300 and scores[terms[::2] != 77].max() < 15


@soak_only
def test_more_ids_than_an_int16_holds_each_get_an_embedding(db):
    db.run(
        """CREATE TABLE orders AS SELECT row_number() OVER () AS id, 'c' || n AS customer, n AS card_id,
               n % 7 + 0.5 AS y
           FROM generate_series(1, 34000) n, generate_series(1, 6) repeats"""
    )
    fits.fit(db, "orders", "spender", "y", exclude=["id"], epochs=2)
    found = fits.features(db, "spender")
    assert len(found["customer"]["values"]) == len(found["card_id"]["ids"]) == 34000
    db.run("CREATE TABLE last_ones AS SELECT * FROM orders WHERE customer LIKE 'c999%'")
    by_row = db.column("SELECT madlib_predict('spender', r)::float8 FROM last_ones r ORDER BY id")
    assert fits.predicted_table(db, "spender", "last_ones") == pytest.approx(by_row, abs=1e-4)
    assert fits.evaluate(db, "spender", "last_ones")["r2"] > 0.8


def test_two_texts_give_a_feature_if_their_match_predicts_the_target(db):
    draw, rows = random.Random(0), []
    for number in range(300):
        ours, others, notes = (["".join(draw.choices("bcdfghklmn", k=6)) for _ in range(2)] for _ in range(3))
        theirs = [ours[1].upper(), ours[0][:-1]] if number % 2 else others
        rows.append((number, " ".join(ours), " ".join(theirs), " ".join(draw.choice([ours, notes])), number % 2 == 1))
    fits.load(db, "pairs", "id int, ours text, theirs varchar, note text, same boolean", rows)
    fits.fit(db, "pairs", "matcher", "same", exclude=["id"], epochs=5, **fits.LINEAR)
    assert "ours ~ theirs" in fits.features(db, "matcher") and "ours ~ note" not in fits.features(db, "matcher")
    assert fits.evaluate(db, "matcher", "pairs")["accuracy"] == 1
    assert set(db.column("SELECT verdict FROM madlib_drift('matcher', 'pairs')")) == {"stable"}
    by_row = db.column("SELECT madlib_predict('matcher', p)::boolean FROM pairs p ORDER BY id")
    assert by_row == fits.predicted_table(db, "matcher", "pairs")
    row = '{"ours": "Zeta kettle", "theirs": "kettle, zeta", "note": null}'
    assert db.value("SELECT madlib_predict('matcher', %s)", [row]) == "true"
