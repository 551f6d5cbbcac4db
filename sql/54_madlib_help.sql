-- Help comes from the catalogue, so it cannot drift from the functions. It is short, so any message gets all of it.

CREATE FUNCTION @extschema@._pgkeras_help(function_name name) RETURNS varchar
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(
        format(E'%s\n    %s(%s)\n', obj_description(p.oid, 'pg_proc'), proname, regexp_replace(
            replace(pg_get_function_arguments(p.oid), 'character varying', 'varchar'), '::[^,]*', '', 'g'
        )), '' ORDER BY p.oid
    ) || 'See docs/madlib.md in pgkeras.'
    FROM pg_proc p JOIN pg_extension e ON extnamespace = pronamespace
    WHERE extname = 'pgkeras' AND proname = $1 AND prorettype = 'void'::regtype
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_help(name) IS 'Internal: the comment and the arguments of each form of a function.';

CREATE FUNCTION @extschema@.training_preprocessor_dl(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('training_preprocessor_dl') $$;
COMMENT ON FUNCTION @extschema@.training_preprocessor_dl(varchar) IS 'Says how to call training_preprocessor_dl.';

CREATE FUNCTION @extschema@.validation_preprocessor_dl(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('validation_preprocessor_dl') $$;
COMMENT ON FUNCTION @extschema@.validation_preprocessor_dl(varchar) IS 'Says how to call validation_preprocessor_dl.';

CREATE FUNCTION @extschema@.load_keras_model(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('load_keras_model') $$;
COMMENT ON FUNCTION @extschema@.load_keras_model(varchar) IS 'Says how to call load_keras_model.';

CREATE FUNCTION @extschema@.delete_keras_model(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('delete_keras_model') $$;
COMMENT ON FUNCTION @extschema@.delete_keras_model(varchar) IS 'Says how to call delete_keras_model.';

CREATE FUNCTION @extschema@.madlib_keras_fit(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('madlib_keras_fit') $$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit(varchar) IS 'Says how to call madlib_keras_fit.';

CREATE FUNCTION @extschema@.madlib_keras_evaluate(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('madlib_keras_evaluate') $$;
COMMENT ON FUNCTION @extschema@.madlib_keras_evaluate(varchar) IS 'Says how to call madlib_keras_evaluate.';

CREATE FUNCTION @extschema@.madlib_keras_predict(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('madlib_keras_predict') $$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(varchar) IS 'Says how to call madlib_keras_predict.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('madlib_keras_predict_byom') $$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(varchar) IS 'Says how to call madlib_keras_predict_byom.';

CREATE FUNCTION @extschema@.load_custom_function(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('load_custom_function') $$;
COMMENT ON FUNCTION @extschema@.load_custom_function(varchar) IS 'Says how to call load_custom_function.';

CREATE FUNCTION @extschema@.delete_custom_function(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('delete_custom_function') $$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar) IS 'Says how to call delete_custom_function.';

CREATE FUNCTION @extschema@.load_top_k_accuracy_function(message varchar DEFAULT '') RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('load_top_k_accuracy_function') $$;
COMMENT ON FUNCTION @extschema@.load_top_k_accuracy_function(varchar) IS 'Says how to call load_top_k_accuracy_function.';

CREATE FUNCTION @extschema@.gpu_configuration() RETURNS varchar
LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('gpu_configuration') $$;
COMMENT ON FUNCTION @extschema@.gpu_configuration() IS 'Says how to call gpu_configuration.';
