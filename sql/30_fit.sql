-- Public functions have no search_path clause, so that they see the caller's tables. They qualify every name instead.

CREATE FUNCTION @extschema@.madlib_fit(
    source text, model text, target text,
    features text[] DEFAULT NULL, "exclude" text[] DEFAULT NULL, task text DEFAULT NULL, architecture json DEFAULT NULL,
    optimizer text DEFAULT NULL, loss text DEFAULT NULL, metrics text[] DEFAULT NULL, class_weight text DEFAULT NULL,
    epochs integer DEFAULT NULL, patience integer DEFAULT NULL, batch_size integer DEFAULT NULL,
    validation_table text DEFAULT NULL, validation_split float8 DEFAULT NULL,
    seed integer DEFAULT NULL, shards integer DEFAULT NULL, threads integer DEFAULT NULL, buffer_size integer DEFAULT NULL,
    warm_start boolean DEFAULT false, replace boolean DEFAULT false, use_gpus boolean DEFAULT false,
    encoding json DEFAULT NULL, validation_by text DEFAULT NULL, trials integer DEFAULT NULL, search json DEFAULT NULL,
    weights text DEFAULT NULL, related json DEFAULT NULL, as_of text DEFAULT NULL, horizon interval DEFAULT NULL,
    trainable json DEFAULT NULL, inputs json DEFAULT NULL, group_by text[] DEFAULT NULL
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.fit.fit', pg_catalog.json_build_object(
        'source', $1, 'model', $2, 'target', $3, 'features', $4, 'exclude', $5, 'task', $6,
        'architecture', $7::pg_catalog.text, 'optimizer', $8, 'loss', $9, 'metrics', $10, 'class_weight', $11,
        'epochs', $12, 'patience', $13, 'batch_size', $14, 'validation_table', $15, 'validation_split', $16::numeric,
        'seed', $17, 'shards', $18, 'threads', $19, 'buffer_size', $20, 'warm_start', $21, 'replace', $22, 'use_gpus', $23,
        'encoding', $24::pg_catalog.text, 'validation_by', $25, 'trials', $26, 'search', $27::pg_catalog.text,
        'weights', $28, 'related', $29::pg_catalog.text, 'as_of', $30, 'horizon', $31,
        'trainable', $32::pg_catalog.text, 'inputs', $33::pg_catalog.text, 'group_by', $34
    ));
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_fit(
    text, text, text, text[], text[], text, json, text, text, text[], text, integer, integer, integer, text, float8,
    integer, integer, integer, integer, boolean, boolean, boolean, json, text, integer, json, text, json, text, interval,
    json, json, text[]
) IS 'Trains a network to predict the column target of source, and stores it as the table model. Pass the rest by name.';

CREATE FUNCTION @extschema@.madlib_evaluate(model text, source text)
RETURNS TABLE (metric text, value float8) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.evaluate.evaluate', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS metrics(metric pg_catalog.text, value pg_catalog.float8);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_evaluate(text, text) IS 'The loss and the metrics of a model on the rows of source.';

CREATE FUNCTION @extschema@.madlib_history(model text)
RETURNS TABLE (epoch integer, split text, metric text, value float8, seconds float8) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.history.history', pg_catalog.json_build_array($1));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS history(epoch integer, split pg_catalog.text, metric pg_catalog.text, value pg_catalog.float8, seconds pg_catalog.float8);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_history(text) IS 'The loss and the metrics of each epoch that trained a model.';

CREATE FUNCTION @extschema@.madlib_cross_validate(model text, source text, folds integer DEFAULT 5)
RETURNS TABLE (
    fold integer, metric text, value float8
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.cross_validate.cross_validate', pg_catalog.json_build_array($1, $2, $3));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS result(
        fold integer, metric pg_catalog.text, value pg_catalog.float8
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_cross_validate(text, text, integer) IS
    'Fits the model anew without each fold of source, and evaluates it on that fold. It stores nothing.';

CREATE FUNCTION @extschema@.madlib_trials(model text)
RETURNS TABLE (
    trial integer, loss float8, chosen boolean, outcome text, members integer, units integer, learning_rate float8,
    weight_decay float8, batch_size integer, epochs integer, best_epoch integer, seconds float8
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.trials.trials', pg_catalog.json_build_array($1));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS result(
        trial integer, loss pg_catalog.float8, chosen boolean, outcome pg_catalog.text, members integer,
        units integer, learning_rate pg_catalog.float8, weight_decay pg_catalog.float8, batch_size integer,
        epochs integer, best_epoch integer, seconds pg_catalog.float8
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_trials(text) IS
    'The settings and the validation loss of each trial of a fit.';

CREATE FUNCTION @extschema@.madlib_version()
RETURNS TABLE (
    segment integer, host text, pgkeras text, server text, python text, worker_python text, worker_path text,
    keras text, tensorflow text, cores integer, gpus integer, problem text, fix text
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.version.version', '[]');
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS sites(
        segment integer, host pg_catalog.text, pgkeras pg_catalog.text, server pg_catalog.text, python pg_catalog.text,
        worker_python pg_catalog.text, worker_path pg_catalog.text, keras pg_catalog.text, tensorflow pg_catalog.text,
        cores integer, gpus integer, problem pg_catalog.text, fix pg_catalog.text
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_version() IS
    'Versions, cores and GPUs of the coordinator and of each segment, with any problem and its fix.';
