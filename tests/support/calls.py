"""An example call of every public function, for the tests that must cover them all.

`{new}` stands for a name that is free at each evaluation. In a call that can write over a table, `{out}` stands for
that table's name.
"""

import json

import numpy as np

from tests.support import encoders, images, madlib, small_model

NEW = "'outputs.t' || substr(md5(random()::text), 1, 20)"
_ROW = """'{"x": 0.9, "colour": "red"}'"""
_LINEAR = "epochs := 1, architecture := '[]'"
# These layers change nothing, but keep a network from XLA, whose compiling would take most of a tiny fit's time.
_LAYERS = [
    {"class_name": "Reshape", "config": {"target_shape": [1, -1]}},
    {"class_name": "GlobalAveragePooling1D", "config": {}},
]
_QUICK = f"epochs := 1, optimizer := 'sgd', architecture := '{json.dumps(_LAYERS)}'"
_COMPILE = "$$loss='categorical_crossentropy', optimizer='sgd', metrics=['accuracy']$$"
_GRIDS = """$${'loss': ['categorical_crossentropy'], 'optimizer_params_list': [{'optimizer': ['SGD'], 'lr': [0.05]}],
              'metrics': ['accuracy']}$$, $${'batch_size': [32], 'epochs': [1]}$$"""
_HELPED = """training_preprocessor_dl validation_preprocessor_dl load_keras_model delete_keras_model madlib_keras_fit
    madlib_keras_evaluate madlib_keras_predict madlib_keras_predict_byom load_custom_function delete_custom_function
    load_top_k_accuracy_function gpu_configuration train_test_split cols2vec"""

READERS = [
    *(
        f"{function}('{model}', {row})"
        for function, model in [
            ("madlib_predict", "m"),
            ("madlib_predict_proba", "m"),
            ("madlib_predict_raw", "m"),
            ("madlib_explain", "m"),
            ("madlib_predict_interval", "amount"),
        ]
        for row in (_ROW, f"{_ROW}::jsonb")
    ),
    "madlib_score('m', 'points', 'id')",
    "madlib_evaluate('m', 'points')",
    "madlib_confusion('m', 'points')",
    "madlib_importance('m', 'points', 1)",
    "madlib_roc('m', 'points')",
    "madlib_drift('m', 'points')",
    "madlib_compare('m', 'quick', 'points')",
    "madlib_effects('m', 'points', 'x')",
    *(
        f"unnest(ARRAY(SELECT madlib_metrics({pair}) FROM points))"
        for pair in ("x, x / 2", "side, colour", "side, '{\"a\": 1}'::jsonb", "x > 0, x > 0.5")
    ),
    "madlib_cross_validate('quick', 'points', 2)",
    "madlib_history('m')",
    "madlib_trials('m')",
    "madlib_describe('m')",
    "madlib_models()",
    "madlib_fits()",
    "madlib_version()",
    "madlib.version()",
    "madlib_export('m')",
    "madlib_forecast('forecaster', 'days')",
    "madlib_embed('encoder', 'my card is lost')",
    "madlib_embed('image_encoder', photo())",
    *(f"{function}()" for function in _HELPED.split()),
]

REPLACERS = {
    f"madlib_fit('points', {{out}}, 'side', {_QUICK}, replace := true)": "model",
    f"madlib_fit('points', {{out}}, 'side', {_QUICK}, group_by := '{{colour}}', replace := true)": "model",
    "madlib_fit_series('days', {out}, 'units', horizon := 2, replace := true)": "model",
    "madlib_refit('quick', 'points', {out}, replace := true)": "model",
    "madlib_import({out}, file_of_m(), replace := true)": "model",
    "madlib_copy('m', {out}, replace := true)": "model",
    "madlib_keep_fit(unfinished({out}), replace := true)": "model",
    "madlib_predict_table('m', 'points', {out}, 'id', replace := true)": "output",
    """madlib_examples('points', {out}, '{"visits": {"on": "id"}}', 'any', '9 days', every := '1 year',
        replace := true)""": "output",
    "madlib_features('visited', 'points', {out}, replace := true)": "output",
    "madlib_forecast_table('forecaster', 'days', {out}, replace := true)": "output",
    "madlib_embed_table('encoder', 'points', {out}, 'id', 'colour', replace := true)": "output",
    "madlib_import_encoder({out}, graph(), tokenizer(), max_tokens := 8, replace := true)": "encoder",
}
"""Each can make its table, and replace it."""

CREATORS = [
    "madlib_rename(madlib_copy('m', {new}), {out})",
    "training_preprocessor_dl('spots', {out}, 'y', 'x')",
    "validation_preprocessor_dl('spots', {out}, 'y', 'x', 'packed')",
    "load_keras_model({out}, network())",
    "gpu_configuration({out})",
    "train_test_split('points', {out}, 0.8)",
    "cols2vec('points', {out}, 'id, x')",
    f"madlib_keras_fit('packed', {{out}}, 'archs', 3, {_COMPILE}, 'batch_size=32', 1)",
    "madlib_keras_evaluate('keras_model', 'packed', {out})",
    *(
        f"madlib_keras_predict('keras_model', 'spots', 'id', 'x', {{out}}, {top})"
        for top in ("'prob'", 1, "0.5::float8")
    ),
    *(
        f"madlib_keras_predict_byom('archs', 2, 'spots', 'id', 'x', {{out}}, {top})"
        for top in ("'prob'", 1, "0.5::float8")
    ),
    f"load_model_selection_table('archs', {{out}}, ARRAY[1], ARRAY[{_COMPILE}], ARRAY['batch_size=32'])",
    f"generate_model_configs('archs', {{out}}, ARRAY[1], {_GRIDS})",
    "madlib_keras_fit_multiple_model('packed', {out}, 'choices', 1)",
    f"""madlib_keras_automl('packed', {{out}}, 'archs', {{new}}, ARRAY[3], {_GRIDS}, 'hyperopt',
        'num_configs=1, num_iterations=1, algorithm=rand')""",
    "hyperband_schedule({out}, 3)",
    "load_custom_function({out}, pickled(), 'top_2_accuracy')",
    "load_top_k_accuracy_function({out}, 2)",
]
"""Each makes a table, or adds rows to one of its own."""

REMOVERS = {
    "madlib_drop({out})": "madlib_copy('m', {new})",
    "madlib_discard_fit({out})": "unfinished({new})",
    "delete_keras_model({out}, 1)": "new_architectures({new})",
    "delete_custom_function({out}, 1)": "new_functions({new})",
    "delete_custom_function({out}, 'top_2_accuracy')": "new_functions({new})",
}
"""Each drops its table. The value makes such a table, and gives its name."""


def aimed(call, out):
    """`out` is an expression."""
    return call.replace("{out}", out).replace("{new}", NEW)


REPEATABLE = [
    *READERS,
    *(aimed(call, NEW) for call in [*REPLACERS, *CREATORS]),
    *(aimed(call, maker) for call, maker in REMOVERS.items()),
]
"""Every call, in a form that can be made any number of times."""


def name_of(call):
    return call.partition("(")[0]


def public_functions(db, condition="true"):
    """No query can hold a procedure, so tests/engine/test_long_fits.py covers madlib_train."""
    return set(
        db.column(
            f"""SELECT p.oid::regprocedure::text FROM pg_proc p JOIN pg_extension e ON extnamespace = pronamespace
                WHERE extname = 'pgkeras' AND left(proname, 1) <> '_' AND pg_get_function_result(p.oid) <> ''
                      AND {condition}"""
        )
    )


def functions_called(db, calls):
    """As the server resolves them, so that each overload counts by itself."""
    columns = ", ".join(f"(SELECT 1 FROM {call}) AS call{number}" for number, call in enumerate(calls))
    db.run(f"BEGIN; CREATE VIEW all_calls AS SELECT {columns}")
    called = db.column(
        """SELECT refobjid::regprocedure::text FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
           WHERE ev_class = 'all_calls'::regclass AND refclassid = 'pg_proc'::regclass"""
    )
    db.run("ROLLBACK")
    return set(called) & public_functions(db)


def clear_outputs(db):
    db.run("SET client_min_messages = warning; DROP SCHEMA IF EXISTS outputs CASCADE; RESET client_min_messages")
    db.run("CREATE SCHEMA outputs")


def prepare(db):
    """Makes all that the calls read."""
    clear_outputs(db)
    small_model.create_points(db)
    madlib.create_spots(db)
    encoders.load(db, "encoder")
    images.load_encoder(db, "image_encoder")
    layers = [{"class_name": "InputLayer", "config": {"shape": [2]}}, *_LAYERS, madlib.dense("a", 3, "softmax")]
    db.run(
        f"""SELECT madlib_fit('points', 'm', 'side', {_LINEAR});
            SELECT madlib_fit('points', 'amount', 'id', '{{x, colour}}', task := 'regression', validation_split := 0.3,
                              {_LINEAR});
            CREATE TABLE days AS
            SELECT date '2024-01-01' + i AS day, 10 + mod(i, 7) AS units FROM generate_series(1, 20) i;
            SELECT madlib_fit_series('days', 'forecaster', 'units', horizon := 2);
            CREATE TABLE visits AS
            SELECT 1 + mod(i, 7) AS id, date '2024-01-01' + i AS day FROM generate_series(1, 20) i;
            SELECT madlib_fit('SELECT *, current_date AS as_of FROM points', 'visited', 'side', {_QUICK},
                              related := '{{"visits": {{"on": "id"}}}}');
            SELECT madlib_fit('points', 'quick', 'side', {_QUICK});
            SELECT load_keras_model('archs', %s, %s), load_keras_model('archs', %s);
            SELECT madlib_keras_fit('packed', 'keras_model', 'archs', 1, {_COMPILE}, 'batch_size=32', 1);
            SELECT load_model_selection_table('archs', 'choices', ARRAY[3], ARRAY[{_COMPILE}], ARRAY['batch_size=32']);
            SELECT load_top_k_accuracy_function('{db.schema}.functions', 2)""",
        [madlib.mlp(), madlib.some_weights(), json.dumps({"class_name": "Sequential", "config": layers})],
    )
    db.run(
        f"""SELECT _pgkeras_train(_pgkeras_fit_arguments('points', 'begun', 'side', {_QUICK}), 0, 0);
            SELECT _pgkeras_call('api.train.abandon', '[]');
            GRANT SELECT ON begun_checkpoint TO PUBLIC;
            CREATE FUNCTION unfinished(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                EXECUTE format('CREATE TABLE %1$s (LIKE %2$s); INSERT INTO %1$s TABLE %2$s;
                                ALTER TABLE %1$s ADD CONSTRAINT pgkeras_checkpoint CHECK (true) NOT VALID',
                               $1 || '_checkpoint', '{db.schema}.begun_checkpoint');
                RETURN $1;
            END $$"""
    )
    constants = {
        "file_of_m() RETURNS bytea": db.value("SELECT madlib_export('m')"),
        "photo() RETURNS bytea": images.file_of(np.zeros((8, 8, 3), np.uint8)),
        "graph() RETURNS bytea": encoders.graph(),
        "tokenizer() RETURNS bytea": encoders.TOKENIZER,
        "pickled() RETURNS bytea": db.value("SELECT object FROM functions"),
        "network() RETURNS json": madlib.mlp(),
    }
    for head, value in constants.items():
        db.run(f"CREATE FUNCTION {head} LANGUAGE sql AS $body$ SELECT %s::{head.split()[-1]} $body$", [value])
    for name, call in {
        "new_architectures": "load_keras_model($1, network())",
        "new_functions": "load_custom_function($1, pickled(), 'top_2_accuracy')",
    }.items():
        db.run(
            f"CREATE FUNCTION {name}(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN PERFORM {call}; RETURN $1; END $$"
        )
