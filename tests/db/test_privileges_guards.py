"""An ordinary role's bad input is refused cleanly, and neither runs code nor touches a file as the server's user."""

import copy
import io
import json
import os
import tempfile
import zipfile
from pathlib import Path

import h5py
import psycopg2
import pytest

from tests.support import small_model
from tests.support.networks import layer, sequential
from tests.support.roles import acting_as, ordinary_role
from tests.support.small_model import FIT, PREDICT, contents, copy_model, outputs
from tests.support.soak import size
from tests.support.watching import Processes, require_local

# If a guard failed, each of these would create or name the file MARK, in the test's own scratch directory.
FUNCTION = {"module": "os", "class_name": "function", "config": "mkdir", "registered_name": "mkdir"}
OBJECT = {"module": "logging", "class_name": "FileHandler", "config": {"filename": "MARK"}}
BAD_LAYERS = {
    "lambda": layer("Lambda", function=FUNCTION, arguments={"path": "MARK"}),
    "wrapped lambda": layer("TimeDistributed", layer=layer("Lambda", function=FUNCTION)),
    "nested model": layer("Sequential", layers=[layer("Lambda", function=FUNCTION)]),
    "saved model": layer("TFSMLayer", filepath="MARK"),
    "vocabulary": layer("StringLookup", vocabulary="MARK"),
    "module": OBJECT,
    "registered_name": {**OBJECT, "registered_name": "Dense"},
    "activation": layer("Dense", units=2, activation=FUNCTION),
    "activation object": layer("Dense", units=2, activation=OBJECT),
    "initializer": layer("Dense", units=2, kernel_initializer=OBJECT),
    "initializer's value": layer("Dense", units=2, bias_initializer=layer("Constant", value=OBJECT)),
    "regularizer": layer("Dense", units=2, kernel_regularizer=OBJECT),
    "dtype": layer("Dense", units=2, dtype=OBJECT),
    "any argument": layer("Dense", units=OBJECT),
}
BAD_PARAMETERS = [
    "__import__('os').mkdir('MARK')",
    "Adam(learning_rate=open('MARK', 'w'))",
    "Adam(**{'name': open('MARK', 'w')})",
    'Adam(learning_rate=f\'{open("MARK", "w")}\')',
    "Adam(); open('MARK', 'w')",
    f"Adam(learning_rate={OBJECT})",
    "os.mkdir(path='MARK')",
]
RAISED = "SELECT _pgkeras_raise(({}).failure::text)"
CALL = RAISED.format("_pgkeras_call(%s, %s)")
JUNK = [None, True, -1, 10**30, "x'); --", [], {"a": [1]}]


@pytest.fixture(scope="module", autouse=True)
def _analyst(db):
    with ordinary_role(db) as role, acting_as(db, role):
        small_model.create_model(db)
        yield


@pytest.fixture
def marked(db):
    """Puts a scratch file's path into a text. Afterwards the file must not exist, and the model must be as it was."""
    before, expected = contents(db), outputs(db)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        yield lambda text: text.replace("MARK", f"{directory}/mark")
        assert os.listdir(directory) == []
    db.run("DROP TABLE IF EXISTS edited, edited_summary, edited_state")
    assert (contents(db), outputs(db)) == (before, expected)


def refusal(db, sql, params=None):
    error = db.error(sql, params)
    assert error.sqlstate != "XX000", error.message_primary
    return error


def around(bad_layer):
    return sequential([4], bad_layer, layer("Dense", units=1, activation="sigmoid"))


def keras_file(config):
    file, weights = io.BytesIO(), io.BytesIO()
    h5py.File(weights, "w").close()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("config.json", config)
        archive.writestr("model.weights.h5", weights.getvalue())
    return file.getvalue()


def exchange(*headers):
    request = json.dumps(
        {"job": "mine", "deliveries": [{"to": [{"site": 0, "rank": 0}], "header": each} for each in headers]}
    )
    return "SELECT _pgkeras_exchange(0, %s, NULL)", [request]


HOLD = {"op": "Hold", "import_keras": False}
CLOSE = {"op": "Release", "ending": "done", "every_worker": False}


def definition(db, **changes):
    architecture, encoding, training = db.rows("SELECT model_arch, encoding, training FROM m")[0]
    settings = {"seed": 0, "batch_size": 2, "is_brief": False}
    return {"architecture": architecture, "encoding": encoding, **training, **settings, **changes}


def test_no_weights_of_an_earlier_fit_can_be_asked_for(db):
    db.run(*exchange(HOLD))
    assert refusal(db, *exchange({"op": "GetPart", "section": "weights", "offset": 0})).sqlstate == "38000"
    db.run(*exchange(CLOSE))


@pytest.mark.parametrize("name", BAD_LAYERS)
def test_an_architecture_cannot_bring_code_by_any_door(db, marked, name):
    text = marked(json.dumps(around(BAD_LAYERS[name])))
    reason = refusal(db, "SELECT madlib_fit('points', 'new', 'side', architecture := %s)", [text]).message_primary

    copy_model(db, "edited")
    db.run("UPDATE edited SET model_arch = %s", [text])
    for sql in PREDICT.format("edited"), "SELECT madlib_evaluate('edited', 'points')":
        assert refusal(db, sql).message_primary == reason

    assert refusal(db, "SELECT madlib_import('new', %s)", [keras_file(text)]).message_primary == reason

    db.run(*exchange(HOLD))
    db.run(*exchange({"op": "Define", "key": 0, "definition": definition(db, architecture=json.loads(text))}))
    assert refusal(db, *exchange({"op": "Initialise", "key": 0, "weight_bytes": None})).message_primary == reason
    db.run(*exchange(CLOSE))


@pytest.mark.parametrize("text", BAD_PARAMETERS)
def test_a_parameter_string_is_never_evaluated(db, marked, text):
    for argument in "optimizer := %s", "loss := %s", "metrics := ARRAY[%s]", "class_weight := %s":
        sql = f"SELECT madlib_fit('points', 'new', 'side', {argument})"
        assert refusal(db, sql, [marked(text)]).sqlstate == "22023"


@pytest.mark.parametrize("part", ["optimizer", "loss", "metrics"])
def test_a_stored_recipe_cannot_hold_an_object(db, marked, part):
    training = db.value("SELECT training FROM m")
    call = {"name": "adam" if part == "optimizer" else "binary_crossentropy", "arguments": {"name": OBJECT}}
    training["recipe"][part] = [call] if part == "metrics" else call
    copy_model(db, "edited")
    db.run("UPDATE edited SET training = %s", [marked(json.dumps(training))])
    for sql in (
        "SELECT madlib_evaluate('edited', 'points')",
        "SELECT madlib_fit('points', 'edited', 'side', warm_start := true, epochs := 1)",
    ):
        assert "cannot be a dict" in refusal(db, sql).message_primary


@pytest.mark.parametrize("text", BAD_PARAMETERS)
def test_nor_is_one_in_madlib_s_spelling(db, marked, text):
    text = marked(text)
    db.run("BEGIN; SELECT load_keras_model('networks', %s)", [json.dumps(around(layer("ReLU")))])
    listed = "SELECT load_model_selection_table('networks', 'choices', '{1}', ARRAY[%s], ARRAY[%s])"
    grids = "SELECT generate_model_configs('networks', 'choices', '{1}', %s, %s)"
    for sql, compiling, fitting in (
        (listed, f"loss='mse', optimizer={text}", "epochs=1"),
        (listed, f"loss='mse', optimizer='adam', metrics=[{text}]", "epochs=1"),
        (listed, "loss='mse', optimizer='adam'", f"class_weight={text}"),
        (listed, "loss='mse', optimizer='adam'", f"callbacks=[{text}]"),
        (grids, f"{{'loss': ['mse'], 'optimizer': [{text}]}}", "{}"),
        (grids, str({"loss": ["mse"], "optimizer_params_list": [{"optimizer": ["Adam"], "lr": [text]}]}), "{}"),
    ):
        db.run("SAVEPOINT here")
        assert refusal(db, sql, [compiling, fitting]).sqlstate in ("22023", "0A000")
        db.run("ROLLBACK TO here")
    db.run("ROLLBACK")


def test_a_role_s_own_pickle_is_never_loaded(db, marked):
    pickle = marked("cos\nmkdir\n(VMARK\ntR.").encode()
    assert refusal(db, "SELECT load_custom_function('mine', %s, 'mse')", [pickle]).sqlstate == "42501"
    copy_model(db, "edited")
    db.run("CREATE TABLE mine (id int, name text, description text, object bytea)")
    db.run("INSERT INTO mine VALUES (1, 'binary_crossentropy', '', %s)", [pickle])
    training = db.value("SELECT training FROM m")
    training["recipe"]["function_table"] = f"{db.schema}.mine"
    db.run("UPDATE edited SET training = %s", [json.dumps(training)])
    for statement in (
        ["SELECT madlib_evaluate('edited', 'points')"],
        ["SELECT madlib_fit('points', 'edited', 'side', warm_start := true, epochs := 1)"],
        exchange(HOLD, {"op": "Define", "key": 0, "definition": definition(db, **training)}),
    ):
        assert "cannot be trusted" in refusal(db, *statement).message_primary
    db.run(*exchange(CLOSE))
    db.run("DROP TABLE mine")


def spoilt(document):
    """Every copy of the document in which one value, at any depth, is junk."""
    yield from JUNK
    for key in document if isinstance(document, dict) else range(len(document)) if isinstance(document, list) else ():
        for value in spoilt(document[key]):
            changed = copy.copy(document)
            changed[key] = value
            yield changed


def faults(db, statements, params=None):
    """Runs each, undoing it. It may work or be refused; returns the errors that are no refusals."""
    found = []
    for sql in statements:
        db.run("BEGIN")
        try:
            db.run(sql, params)
        except psycopg2.Error as error:
            if error.pgcode in ("XX000", "42601", "42883", None) or "Traceback" in str(error):
                found.append(f"{sql}: {error.diag.message_primary}")
        db.run("ROLLBACK")
    return found


USES = [
    "SELECT madlib_predict('edited', p), madlib_predict_proba('edited', p) FROM points p WHERE id = 1",
    "SELECT madlib_predict_table('edited', 'points', 'answers', 'id')",
]
SLOW_USES = ["SELECT madlib_evaluate('edited', 'points')"]


@pytest.mark.parametrize("column", ["encoding", "training"])
def test_junk_anywhere_in_a_model_s_description_works_or_is_refused(db, marked, column):
    copy_model(db, "edited")
    found = []
    for document in list(spoilt(db.value(f"SELECT {column} FROM m")))[:: size(3, 1)]:
        db.run(f"UPDATE edited SET {column} = %s", [json.dumps(document)])
        found += [(document, fault) for fault in faults(db, size(USES, USES + SLOW_USES))]
    assert found == []


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE edited SET model_weights = NULL",
        "UPDATE edited SET model_weights = ''",
        "UPDATE edited SET model_weights = model_weights || 'x'::bytea",
        "UPDATE edited SET model_weights = model_weights || model_weights",
        "UPDATE edited SET model_weights = decode(repeat('ff', length(model_weights)), 'hex')",
        "UPDATE edited SET model_arch = NULL",
        "UPDATE edited SET model_arch = '[[]]'",
        "UPDATE edited SET encoding = NULL",
        "UPDATE edited SET encoding = (repeat('[', 3000) || repeat(']', 3000))::json",
        "UPDATE edited SET format_version = -1",
        "ALTER TABLE edited ALTER model_weights TYPE text USING 'abcd'",
        "ALTER TABLE edited ALTER model_weights TYPE int USING 5",
        "ALTER TABLE edited ALTER encoding TYPE text USING 'x'",
        "ALTER TABLE edited DROP encoding",
        "ALTER TABLE edited DROP format_version",
        "ALTER TABLE edited ADD mst_key text",
        r"""UPDATE edited SET encoding = replace(encoding::text, 'left', '\u0000')::json""",
        r"""UPDATE edited SET encoding = replace(encoding::text, 'colour', '\ud800')::json""",
    ],
)
def test_a_damaged_model_is_refused(db, marked, change):
    copy_model(db, "edited")
    db.run(change)
    for sql in USES:
        refusal(db, sql)


def test_a_stored_label_or_type_is_never_sql(db, marked):
    copy_model(db, "edited")
    encoding = db.value("SELECT encoding FROM m")
    attempt = "text); DROP TABLE points; --"
    encoding["targets"][0].update(labels=[attempt, attempt], base_type=attempt, type={"name": attempt})
    db.run("BEGIN; UPDATE edited SET encoding = %s", [json.dumps(encoding)])
    db.run(USES[1])
    assert set(db.column("SELECT prediction FROM answers")) == {small_model.predict(db, "edited")} == {attempt}
    db.run("ROLLBACK")


def test_a_stored_label_of_a_number_type_must_be_a_number(db, marked):
    copy_model(db, "edited")
    encoding = db.value("SELECT encoding FROM m")
    encoding["targets"][0].update(name="id", base_type="int4")
    db.run("UPDATE edited SET encoding = %s", [json.dumps(encoding)])
    assert "damaged" in refusal(db, "SELECT madlib_evaluate('edited', 'points')").message_primary


def test_a_damaged_history_is_refused(db, marked):
    copy_model(db, "edited")
    copy_model(db, "edited_summary", "m_summary")
    for junk in JUNK:
        db.run("UPDATE edited_summary SET history = %s", [json.dumps(junk)])
        assert faults(db, ["SELECT madlib_history('edited')"]) == []


@pytest.mark.parametrize(
    "name",
    ["os.mkdir", "api.fit.time", "api.nosuch.fit", "api.__init__.x", "cli.main.main", "api.fit.Plan", "api..fit", None],
)
def test_only_entry_points_can_be_called(db, marked, name):
    assert refusal(db, CALL, [name, marked('["MARK"]')]).sqlstate == "42704"


@pytest.mark.parametrize("entry", ["api.fit.fit", "api.evaluate.evaluate", "api.predict_table.predict_table"])
def test_an_entry_point_refuses_the_wrong_arguments(db, entry):
    for arguments in None, *map(json.dumps, [*JUNK, [1, 2], [{}] * 5]):
        lacks_only_a_source = (entry, arguments) == ("api.fit.fit", "[]")  # Each of a fit's options has a default.
        assert refusal(db, CALL, [entry, arguments]).sqlstate == ("42602" if lacks_only_a_source else "22023")


@pytest.mark.parametrize("operation", ["BeginLoading", "PredictRow", "Configure", "KeepFunction", "CheckFunction", "x"])
def test_a_site_passes_on_only_its_own_requests(db, operation):
    error = refusal(db, *exchange({"op": operation}))
    assert (error.sqlstate, error.message_detail) == ("22023", f'"{operation}" is not a request that a site takes.')


def test_junk_to_the_internal_functions_and_aggregates_works_or_is_refused(db, marked):
    model = {"schema": db.schema, "table": "m", "key": None, "fit_id": db.value("SELECT fit_id FROM m")}
    model.update(token=None, job="mine", runtimes=[])
    array, vector = {"kind": "array", "name": "x", "shape": [2]}, {"kind": "vector", "name": "y", "width": 1}
    requests = {
        "SELECT _pgkeras_exchange(0, %s, NULL)": json.loads(exchange({"op": "Survey"})[1][0]),
        "SELECT _pgkeras_fit_step(%s, 0, 0, 'abc')": {"job": "mine", "readers": {"0": [{"rank": 0, "keep_as": None}]}},
        "SELECT _pgkeras_as_blocks(%s, 'abc')": {"features": [array], "targets": [vector]},
        "SELECT _pgkeras_finish_pass(ROW(%s, NULL, NULL, NULL))": {"ranks": [0]},
        "SELECT _pgkeras_predict_buffer(%s, 'abc')": {"model": model, "form": "answers"},
        "SELECT _pgkeras_answer('m', '{}', %s, NULL)": "answer",
        RAISED.format("_pgkeras_predict('m', '{}', 'answer', NULL, ARRAY[%s, NULL]::name[])"): "",
    }
    found = [
        (text, fault)
        for sql, request in requests.items()
        for text in [None, "{", "[" * 5000, *map(json.dumps, spoilt(request))]
        for fault in faults(db, [sql], [text])
    ]
    found += faults(
        db,
        [
            RAISED.format("_pgkeras_predict('m', '{}', 'answer', 'no such token', NULL)"),
            RAISED.format("_pgkeras_call('api.history.history', '[\"m\"]', 'x', NULL, NULL)"),
            "SELECT _pgkeras_fit_step(NULL, NULL, NULL, NULL)",
            "SELECT _pgkeras_evaluate_step('{}', NULL)",
            "SELECT _pgkeras_elements('{1}', '', -2147483647, NULL, NULL)",
            "SELECT _pgkeras_stored_bytes('{}')",
            "SELECT _pgkeras_raise('x')",
        ],
    )
    assert found == []


def test_direct_calls_cannot_start_workers_without_end(db, connect):
    other = connect()
    require_local(other)
    processes = Processes(other)
    ranks = [{"site": 0, "rank": rank} for rank in range(10_000)]
    request = {"job": "mine", "deliveries": [{"to": ranks, "header": HOLD}]}
    refusal(other, "SELECT _pgkeras_exchange(0, %s, NULL)", [json.dumps(request)])
    refusal(other, "SELECT _pgkeras_finish_pass(ROW(%s, NULL, NULL, NULL))", ['{"ranks": [0]}'])
    assert processes.workers() == []


def test_a_job_left_open_spoils_neither_predictions_nor_the_next_fit(db, marked):
    expected = outputs(db)
    db.run(*exchange(HOLD))
    prepare = {"op": "Prepare", "runtime": {"threads": 10**6, "gpu": None}, "definition": definition(db)}
    assert "threads" in refusal(db, *exchange(prepare)).message_detail
    assert outputs(db) == expected
    db.run(f"BEGIN; {FIT}")
    assert outputs(db) == expected
    db.run("ROLLBACK")
