"""pgvector's types as features, and a network's output as a vector."""

import pytest

from tests.support import encoders
from tests.support.pages import statements


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    if not db.value("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server does not have pgvector")
    db.run("""
        CREATE EXTENSION vector;
        CREATE TABLE notes AS SELECT i AS id, 'topic ' || i % 3 AS topic, ARRAY(
            SELECT (j % 3 = i % 3)::int + sin(i * j) / 2 FROM generate_series(1, 16) j
        )::vector(16) AS embedding FROM generate_series(1, 300) i
    """)
    db.run("SELECT madlib_fit('notes', 'topics', 'topic', features := '{embedding}', epochs := 5)")


def test_a_vector_is_the_array_of_its_elements(db):
    db.run("CREATE VIEW arrays AS SELECT topic, embedding::real[] FROM notes")
    db.run("SELECT madlib_fit('arrays', 'from_arrays', 'topic', epochs := 5)")
    assert db.value("SELECT a.model_weights = b.model_weights FROM topics a, from_arrays b")
    assert dict(db.rows("SELECT * FROM madlib_evaluate('from_arrays', 'notes')"))["accuracy"] > 0.95


def test_every_form_of_prediction_agrees(db):
    db.run("SELECT madlib_predict_table('topics', 'notes', 'answers', 'id')")
    rows = db.rows("""SELECT prediction = madlib_predict('topics', n), madlib_predict_raw('topics', n),
                             madlib_predict_raw('topics', embedding), madlib_predict_raw('topics', embedding::real[])
                      FROM notes n JOIN answers USING (id) WHERE id <= 30""")
    assert len(rows) == 30
    assert all(same and of_row == of_vector == of_array for same, of_row, of_vector, of_array in rows)


def test_halfvec(db):
    if not db.value("SELECT count(*) FROM pg_type WHERE typname = 'halfvec'"):
        pytest.skip("halfvec came with pgvector 0.7")
    db.run("CREATE VIEW halves AS SELECT topic, embedding::halfvec FROM notes")
    assert dict(db.rows("SELECT * FROM madlib_evaluate('topics', 'halves')"))["accuracy"] > 0.95
    assert db.value("SELECT avg((madlib_predict('topics', h) = topic)::int) FROM halves h") > 0.95


def test_the_raw_output_can_be_indexed(db):
    db.run("""BEGIN; SET LOCAL enable_seqscan = off;
              CREATE TABLE outputs AS SELECT topic, madlib_predict_raw('topics', n)::vector(3) AS output FROM notes n;
              CREATE INDEX nearest ON outputs USING ivfflat (output vector_l2_ops) WITH (lists = 1)""")
    query = """SELECT topic FROM outputs
               ORDER BY output <-> (SELECT madlib_predict_raw('topics', n)::vector FROM notes n WHERE id = 1) LIMIT 5"""
    assert "Index Scan using nearest" in "".join(db.column(f"EXPLAIN {query}"))
    assert db.column(query) == ["topic 1"] * 5


def test_a_vector_of_another_length_is_refused(db):
    error = db.error("SELECT madlib_predict('topics', '[1,2]'::vector)")
    assert "shape [16], but a row has an array of shape [2]" in error.message_primary


def test_an_encoders_vectors_can_be_searched(db):
    encoders.load(db, "tiny")
    db.run("CREATE TABLE questions (id integer, body text)")
    db.run("INSERT INTO questions VALUES (1, 'refund please'), (2, 'my card is lost'), (3, 'the invoice is wrong')")
    db.run("SELECT madlib_embed_table('tiny', 'questions', 'embedded', 'id', 'body')")
    distance = "embedding::vector <=> madlib_embed('tiny', 'My card is LOST')::vector"
    nearest, *others = db.rows(f"SELECT id, {distance} FROM embedded ORDER BY 2")
    assert nearest == (2, pytest.approx(0, abs=1e-6)) and others[0][1] > 1e-3


def test_the_documented_search(db):
    encoders.load(db, "minilm")
    db.run(statements("docs/text.md", "From tickets to a routed ticket")[0])
    db.run("SELECT madlib_embed_table('minilm', 'tickets', 'ticket_vectors', 'id', 'body')")
    searches = []
    for statement in statements("docs/text.md", "Searching"):
        if statement.startswith("SELECT"):
            searches.append(db.column(statement))
        else:
            db.run(statement.replace("vector(384)", f"vector({encoders.DIMENSIONS})"))
    question = encoders.expected("my parcel never came")
    closeness = {n: encoders.expected(body) @ question for n, body in db.rows("SELECT id, body FROM tickets")}
    best = sorted(closeness.values(), reverse=True)[:5]
    assert len(searches) == 2
    assert [closeness[n] for n in searches[0]] == pytest.approx(best, abs=1e-5)
    db.run("BEGIN; SET LOCAL enable_seqscan = off")
    plan, indexed = db.column(f"EXPLAIN {statement}"), db.column(statement)
    db.run("COMMIT")
    assert "Index Scan" in "".join(plan) and [closeness[n] for n in indexed] == pytest.approx(best, abs=0.05)
