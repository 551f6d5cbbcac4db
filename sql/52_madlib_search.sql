-- use_caching is not passed on: buffers are always copied once, and then read through the server's cache.

CREATE FUNCTION @extschema@.load_model_selection_table(
    model_arch_table varchar, model_selection_table varchar, model_id_list integer[], compile_params_list varchar[],
    fit_params_list varchar[], object_table varchar DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.selection.load', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.load_model_selection_table(
    varchar, varchar, integer[], varchar[], varchar[], varchar
) IS
    'Creates a model selection table with every combination of the ids and the parameter strings.';

CREATE FUNCTION @extschema@.generate_model_configs(
    model_arch_table varchar, model_selection_table varchar, model_id_list integer[], compile_params_grid varchar,
    fit_params_grid varchar, search_type varchar DEFAULT 'grid', num_configs integer DEFAULT NULL,
    random_state integer DEFAULT NULL, object_table varchar DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'madlib.selection.generate', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6, $7, $8, $9)
    );
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.generate_model_configs(
    varchar, varchar, integer[], varchar, varchar, varchar, integer, integer, varchar
) IS
    'Adds the configurations of a grid search or a random search to a model selection table.';

CREATE FUNCTION @extschema@.madlib_keras_fit_multiple_model(
    source_table varchar, model_output_table varchar, model_selection_table varchar, num_iterations integer,
    use_gpus boolean DEFAULT false, validation_table varchar DEFAULT NULL,
    metrics_compute_frequency integer DEFAULT NULL, warm_start boolean DEFAULT false, name varchar DEFAULT NULL,
    description varchar DEFAULT NULL, use_caching boolean DEFAULT false
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.fit.multiple', pg_catalog.json_build_object(
        'source_table', $1, 'model', $2, 'model_selection_table', $3, 'num_iterations', $4, 'use_gpus', $5,
        'validation_table', $6, 'metrics_compute_frequency', $7, 'warm_start', $8, 'name', $9, 'description', $10
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit_multiple_model(
    varchar, varchar, varchar, integer, boolean, varchar, integer, boolean, varchar, varchar, boolean
) IS
    'Trains every configuration of a model selection table, into model_output_table, its _info and its _summary.';

CREATE FUNCTION @extschema@.madlib_keras_automl(
    source_table varchar, model_output_table varchar, model_arch_table varchar, model_selection_table varchar,
    model_id_list integer[], compile_params_grid varchar, fit_params_grid varchar,
    automl_method varchar DEFAULT 'hyperband', automl_params varchar DEFAULT NULL, random_state integer DEFAULT NULL,
    object_table varchar DEFAULT NULL, use_gpus boolean DEFAULT false, validation_table varchar DEFAULT NULL,
    metrics_compute_frequency integer DEFAULT NULL, name varchar DEFAULT NULL, description varchar DEFAULT NULL,
    use_caching boolean DEFAULT false
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.automl.automl', pg_catalog.json_build_object(
        'source_table', $1, 'model', $2, 'model_arch_table', $3, 'model_selection_table', $4, 'model_id_list', $5,
        'compile_params_grid', $6, 'fit_params_grid', $7, 'automl_method', $8, 'automl_params', $9,
        'random_state', $10, 'object_table', $11, 'use_gpus', $12, 'validation_table', $13,
        'metrics_compute_frequency', $14, 'name', $15, 'description', $16
    ));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_automl(
    varchar, varchar, varchar, varchar, integer[], varchar, varchar, varchar, varchar, integer, varchar, boolean,
    varchar, integer, varchar, varchar, boolean
) IS
    'Searches the grids by hyperband or hyperopt. Stores every model, and the best configuration in model_selection_table.';

CREATE FUNCTION @extschema@.hyperband_schedule(
    schedule_table varchar, r integer, eta integer DEFAULT 3, skip_last integer DEFAULT 0
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.automl.schedule', pg_catalog.json_build_array($1, $2, $3, $4));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.hyperband_schedule(varchar, integer, integer, integer) IS
    'Creates schedule_table(s, i, n_i, r_i): the configurations and iterations in each round of each bracket.';
