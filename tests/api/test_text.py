"""Free text with no encoder. One fit, that of docs/text.md, serves most of these."""

import json
import re
import unicodedata

import numpy as np
import pytest

from pgkeras.cli.extension import Extension
from pgkeras.cli.report.data import gather
from pgkeras.cli.report.page import render
from pgkeras.columns.text.worker import term_hashes
from pgkeras.engine.survey import prose
from pgkeras.engine.survey.scans import Census
from tests.support import fits
from tests.support.command import CHECKOUT
from tests.support.networks import layer, sequential
from tests.support.pages import only, run_page

TICKET = "Where is my parcell? No delivery yet"


@pytest.fixture(scope="module")
def page(db):
    db.notices.clear()
    return run_page(db, "docs/text.md", "From tickets to a routed ticket"), fits.notices(db)


def probabilities(db, body):
    return db.value("SELECT madlib_predict_proba('router', %s)", [json.dumps({"body": body, "channel": "chat"})])


def test_the_worked_example(page):
    results, notices = page
    assert sum('"body" is free text' in each for each in notices) == 1
    assert only(results, "parcell") == [("shipping",)]
    assert sorted(row[:2] for row in only(results, "routed")) == [
        (each, each) for each in ("accounts", "billing", "shipping")
    ]
    importance = {row[0]: row[1] for row in only(results, "madlib_importance")}
    assert importance["body"] > 0.5 > 10 * abs(importance["channel"])


@pytest.mark.usefixtures("page")
def test_a_text_means_the_same_however_it_was_typed_or_sent(db):
    plain, limit = "café: I forgot my password", fits.features(db, "router")["body"]["characters"]
    longest = ("é my invoice " * limit)[:limit]
    alike = [
        [plain, plain.upper(), unicodedata.normalize("NFD", plain), " café:\u00a0Ｉ forgot\r\nmy  password\t"],
        [None, "", " \n"],
        [longest, longest + "the courier " * 500],
        ["T\x01V'\\ \"%s 😀"],
    ]
    bodies = [body for group in alike for body in group]
    fits.load(
        db, "typed", "id integer, channel text, body varchar", [(n, "chat", body) for n, body in enumerate(bodies)]
    )
    by_row = [max(probabilities(db, body).values()) for body in bodies]
    assert fits.predicted_table(db, "router", "typed", "probability") == pytest.approx(by_row, abs=1e-6)
    found = [{by_row[bodies.index(body)] for body in group} for group in alike]
    assert [len(each) for each in found] == [1] * 4 and len(set.union(*found)) == 4


@pytest.mark.usefixtures("page")
def test_evaluation_and_the_description(db):
    assert fits.evaluate(db, "router", "tickets")["accuracy"] == 1
    ((kind, details),) = db.rows("SELECT type, details FROM madlib_describe('router') WHERE name = 'body'")
    assert kind == "text" and re.match(r"\d{3,4} words", details)


@pytest.mark.usefixtures("page")
def test_the_report(db):
    html = render(gather(Extension(db.connection), "router", "tickets"))
    assert all(words in html for words in ("Confusion matrix", "Importance", "runs of characters", "shipping"))


@pytest.mark.usefixtures("page")
def test_the_documented_lines_feed_an_export_which_imports_again(db, tmp_path, monkeypatch, capsys):
    file = bytes(db.value("SELECT madlib_export('router')"))
    (tmp_path / "router.keras").write_bytes(file)
    monkeypatch.chdir(tmp_path)
    (lines,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/text.md").read_text(), re.DOTALL)
    names = {}
    exec(lines, names)
    assert capsys.readouterr().out == "shipping\n"
    bodies = [TICKET, None, "ＬOCKED  out 密码", " ".join(db.column("SELECT body FROM tickets WHERE id < 40"))]
    bodies += [f"<html><style>{'p {} ' * 300}</style><p>{TICKET} &amp; more", f"{TICKET} 密码 😡 " * 200]
    inputs = np.array([names["text_input"](body, names["guide"]) for body in bodies])
    exported = names["model"].predict_on_batch({"body": inputs, "channel": np.array(["chat"] * len(bodies), object)})
    expected = [[probabilities(db, body)[label] for label in names["about"]["labels"]] for body in bodies]
    np.testing.assert_allclose(exported, expected, atol=1e-5)
    db.run("SELECT madlib_import('again', %s)", [file])
    assert fits.predicted_table(db, "again", "tickets") == db.column("SELECT team FROM tickets ORDER BY id")


@pytest.mark.usefixtures("page")
def test_what_is_not_text_is_refused_by_name(db):
    error = db.error("""SELECT madlib_predict('router', '{"body": ["a"], "channel": "chat"}')""")
    assert (error.sqlstate, error.message_primary) == ("42804", 'column "body" should be text, not this array')
    db.run("CREATE VIEW raw AS SELECT convert_to(body, 'UTF8') AS body, channel, team FROM tickets")
    for use in "madlib_predict('router', raw) FROM raw", "* FROM madlib_evaluate('router', 'raw')":
        assert "convert_from(" in db.error(f"SELECT {use}").message_hint
    assert '{"body": "..."}' in db.error("SELECT madlib_predict('router', 'my parcel is late')").message_hint
    db.run("CREATE VIEW numbered AS SELECT id AS body, channel, team, NULL::text AS nothing FROM tickets")
    assert db.error("SELECT * FROM madlib_evaluate('router', 'numbered')").message_hint.endswith('"body"::text')
    assert '"body"::text' in fits.refusal(db, "numbered", "team", encoding='{"body": "text"}').message_primary
    assert "empty in every row" in fits.refusal(db, "numbered", "team", encoding='{"nothing": "text"}').message_primary


@pytest.mark.usefixtures("page")
def test_text_is_left_out_where_it_is_forbidden_or_would_not_fit(db):
    db.run("CREATE VIEW notes AS SELECT body || id AS body, team FROM tickets")
    assert "nearly unique" in fits.refusal(db, "notes", "team", encoding='{"body": "category"}').message_primary
    db.run("CREATE VIEW brief AS SELECT 'late ' || md5(id::text) AS note, team FROM tickets")
    for named in {}, {"features": ["note"]}:
        assert """encoding := '{"note": "text"}'""" in fits.refusal(db, "brief", "team", **named).message_hint
    stated = sequential([4], layer("Dense", units=3, activation="softmax"))
    assert 'only with the encoding "text"' in fits.refusal(db, "notes", "team", architecture=stated).message_detail


def test_several_texts_in_any_script_beside_a_number_in_any_order_of_rows(db):
    random = np.random.default_rng(0)
    scripts = ["的一是不了人我在有他这为之大来以个中上们", "กขคงจฉชซญดตถทธนบปผพฟ"]
    rows = []
    for number in range(400):
        first, second = random.integers(0, 2, 2).tolist()
        chinese, thai = ("".join(random.choice(list(letters), 12)) for letters in scripts)
        title = chinese[:5] + "退款发票"[2 * first :][:2] + chinese[5:]
        body = (thai[:7] + ["ช้า", "ดีมาก"][second] + thai[7:]) * (1000 if number < 2 else 1)
        rows.append((title, number % 5, None if number % 50 == 9 else body, 10.0 * first + 5 * second + number % 5))
    columns = "title text, level float8, body text, price float8"
    fits.load(db, "reviews", columns, rows)
    fits.load(db, "backwards", columns, rows[::-1])
    for table in "reviews", "backwards":
        db.notices.clear()
        result = fits.fit(
            db,
            table,
            f"of_{table}",
            "price",
            task="regression",
            epochs=12,
            shards=2,
            validation_split=0.2,
            **fits.LINEAR,
        )
    assert result["features"] == ["title", "level", "body"] and fits.evaluate(db, "of_reviews", "reviews")["r2"] > 0.8
    assert len(fits.notices(db, "is free text")) == 2
    assert not fits.notices(db, "cut")
    assert fits.weights(db, "of_reviews") == fits.weights(db, "of_backwards")


@pytest.mark.parametrize(
    ("template", "distinct", "rows", "expected"),
    [
        ("my card number {} was lost", 500, 500, True),
        ("моя карта {} потеряна вчера", 500, 500, True),
        ("मेरा कार्ड {} खो गया", 500, 500, True),
        ("カード{}をなくしました", 500, 500, True),
        ("my card number {} was lost", 12, 12, True),
        ("we are sorry that your order {} was so late", 60, 5000, True),
        ("we are sorry that your order {} was so late", 10, 5000, False),
        ("The Long Goodbye {}", 500, 50_000, False),
        ("👍🎉📦{}", 500, 500, True),
        ("Ann Lee{}", 500, 500, False),
        ("customer{}@example.com", 500, 500, False),
        ("3f2a-bc{}-ffee-9abd", 500, 500, False),
        ("2024-01-31 09:{} Central European Time", 500, 500, False),
    ],
)
def test_which_values_are_sentences(template, distinct, rows, expected):
    census = Census({template.format(number): rows // distinct for number in range(distinct)}, distinct)
    assert prose.is_prose(census, rows) == expected


def test_the_hashes_that_stored_models_hold_do_not_change():
    # The CRC-32 of "123456789" is the standard's check value, 0xCBF43926.
    assert 2**21 + 0xCBF43926 % 2**21 in term_hashes("123456789")
    assert (
        len(set(term_hashes("Ab  c").tolist()))
        == len([" ", "a", "b", "c", " a", "ab", "b ", " c", "c ", " ab", "ab ", "b c", " c ", " ab ", "ab c", "b c "])
        + 3
    )
