CREATE FUNCTION @extschema@.madlib_keras_fit(
    source_table varchar, model varchar, model_arch_table varchar, model_id integer, compile_params varchar,
    fit_params varchar, num_iterations integer, use_gpus boolean DEFAULT false, validation_table varchar DEFAULT NULL,
    metrics_compute_frequency integer DEFAULT NULL, warm_start boolean DEFAULT NULL, name varchar DEFAULT NULL,
    description varchar DEFAULT NULL, object_table varchar DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.fit.single', pg_catalog.json_build_object(
        'source_table', $1, 'model', $2, 'model_arch_table', $3, 'model_id', $4, 'compile_params', $5,
        'fit_params', $6, 'num_iterations', $7, 'use_gpus', $8, 'validation_table', $9,
        'metrics_compute_frequency', $10, 'warm_start', $11, 'name', $12, 'description', $13, 'object_table', $14
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit(
    varchar, varchar, varchar, integer, varchar, varchar, integer, boolean, varchar, integer, boolean, varchar,
    varchar, varchar
) IS
    'Trains an architecture on a packed table, and stores it as the table model and its _summary.';

CREATE FUNCTION @extschema@.madlib_keras_evaluate(
    model_table varchar, test_table varchar, output_table varchar, use_gpus boolean DEFAULT false,
    mst_key integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.evaluate', pg_catalog.json_build_array($1, $2, $3, $4, $5));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_evaluate(varchar, varchar, varchar, boolean, integer) IS
    'Creates output_table with the loss and the metric of a model on a packed table.';

CREATE FUNCTION @extschema@.madlib_keras_predict(
    model_table varchar, test_table varchar, id_col varchar, independent_varname varchar, output_table varchar,
    pred_type varchar DEFAULT 'prob', use_gpus boolean DEFAULT false, mst_key integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.predict', pg_catalog.json_build_object(
        'model_table', $1, 'test_table', $2, 'id_col', $3, 'independent_varname', $4, 'output_table', $5,
        'pred_type', $6, 'use_gpus', $7, 'mst_key', $8
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(
    varchar, varchar, varchar, varchar, varchar, varchar, boolean, integer
) IS
    'Predicts each row of an unpacked table: every class for the pred_type prob, or the best for response.';

CREATE FUNCTION @extschema@.madlib_keras_predict(
    model_table varchar, test_table varchar, id_col varchar, independent_varname varchar, output_table varchar,
    pred_type integer, use_gpus boolean DEFAULT false, mst_key integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.predict', pg_catalog.json_build_object(
        'model_table', $1, 'test_table', $2, 'id_col', $3, 'independent_varname', $4, 'output_table', $5, 'top', $6,
        'use_gpus', $7, 'mst_key', $8
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(
    varchar, varchar, varchar, varchar, varchar, integer, boolean, integer
) IS
    'Predicts each row of an unpacked table: the best pred_type classes.';

CREATE FUNCTION @extschema@.madlib_keras_predict(
    model_table varchar, test_table varchar, id_col varchar, independent_varname varchar, output_table varchar,
    pred_type float8, use_gpus boolean DEFAULT false, mst_key integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.predict', pg_catalog.json_build_object(
        'model_table', $1, 'test_table', $2, 'id_col', $3, 'independent_varname', $4, 'output_table', $5,
        'threshold', $6::numeric, 'use_gpus', $7, 'mst_key', $8
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(
    varchar, varchar, varchar, varchar, varchar, float8, boolean, integer
) IS
    'Predicts each row of an unpacked table: the classes whose probability is above pred_type.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(
    model_arch_table varchar, model_id integer, test_table varchar, id_col varchar, independent_varname varchar,
    output_table varchar, pred_type varchar DEFAULT 'prob', use_gpus boolean DEFAULT NULL,
    class_values text[] DEFAULT NULL, normalizing_const float8 DEFAULT NULL, dependent_count integer DEFAULT 1
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.predict_byom', pg_catalog.json_build_object(
        'model_arch_table', $1, 'model_id', $2, 'test_table', $3, 'id_col', $4, 'independent_varname', $5,
        'output_table', $6, 'pred_type', $7, 'use_gpus', $8, 'class_values', $9, 'normalizing_const', $10::numeric,
        'dependent_count', $11
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(
    varchar, integer, varchar, varchar, varchar, varchar, varchar, boolean, text[], float8, integer
) IS
    'Predicts with weights from load_keras_model: every class for the pred_type prob, or the best for response.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(
    model_arch_table varchar, model_id integer, test_table varchar, id_col varchar, independent_varname varchar,
    output_table varchar, pred_type integer, use_gpus boolean DEFAULT NULL, class_values text[] DEFAULT NULL,
    normalizing_const float8 DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.predict_byom', pg_catalog.json_build_object(
        'model_arch_table', $1, 'model_id', $2, 'test_table', $3, 'id_col', $4, 'independent_varname', $5,
        'output_table', $6, 'top', $7, 'use_gpus', $8, 'class_values', $9, 'normalizing_const', $10::numeric
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(
    varchar, integer, varchar, varchar, varchar, varchar, integer, boolean, text[], float8
) IS
    'Predicts with weights from load_keras_model: the best pred_type classes.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(
    model_arch_table varchar, model_id integer, test_table varchar, id_col varchar, independent_varname varchar,
    output_table varchar, pred_type float8, use_gpus boolean DEFAULT NULL, class_values text[] DEFAULT NULL,
    normalizing_const float8 DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.scoring.predict_byom', pg_catalog.json_build_object(
        'model_arch_table', $1, 'model_id', $2, 'test_table', $3, 'id_col', $4, 'independent_varname', $5,
        'output_table', $6, 'threshold', $7::numeric, 'use_gpus', $8, 'class_values', $9,
        'normalizing_const', $10::numeric
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(
    varchar, integer, varchar, varchar, varchar, varchar, float8, boolean, text[], float8
) IS
    'Predicts with weights from load_keras_model: the classes whose probability is above pred_type.';
