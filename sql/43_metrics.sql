-- The state of the aggregate madlib_metrics is a text: totals of bounded size, a newline, and the rows that came later.
-- Python folds those rows into the totals when the text is full. A first letter gives its capacity as a power of two,
-- counted from A, since nothing else in a text can be read without a scan. SSPACE tells the planner the usual capacity.

CREATE FUNCTION @extschema@._pgkeras_fold_metrics(states text[], is_final boolean)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "fold_metrics", states, is_final, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_fold_metrics(text[], boolean) IS
    'Internal: folds states of madlib_metrics into totals, or into its result.';

-- The planner folds immutable casts of a constant even in a branch that is not taken, so none of those may fail.
CREATE FUNCTION @extschema@._pgkeras_metrics_value(value anynonarray) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN pg_catalog.pg_typeof($1) OPERATOR(pg_catalog.=) 'pg_catalog.bool'::pg_catalog.regtype
        THEN pg_catalog.to_json($1)
        -- COALESCE turns a domain into its base type.
        WHEN pg_catalog.pg_typeof(COALESCE($1, NULL)) OPERATOR(pg_catalog.=) 'pg_catalog.money'::pg_catalog.regtype
        THEN pg_catalog.to_json($1::pg_catalog.text::pg_catalog.money::pg_catalog.numeric::pg_catalog.text)
        WHEN pg_catalog.pg_typeof(COALESCE($1, NULL)) OPERATOR(pg_catalog.=)
             ANY ('{pg_catalog.float4, pg_catalog.float8, pg_catalog.numeric}'::pg_catalog.regtype[])
        THEN pg_catalog.to_json((pg_catalog.array_replace(ARRAY[$1::pg_catalog.text], 'NaN', NULL))[1])
        ELSE pg_catalog.to_json($1::pg_catalog.text)
    END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_value(anynonarray) IS
    'Internal: a boolean, or else a text, as JSON. A number that is NaN gives NULL.';

CREATE FUNCTION @extschema@._pgkeras_metrics_add(state text, pair json) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN pg_catalog.octet_length($1) OPERATOR(pg_catalog.<)
             pg_catalog.int4shl(1, pg_catalog.ascii($1) OPERATOR(pg_catalog.-) pg_catalog.ascii('A'))
        THEN $1
        ELSE (@extschema@._pgkeras_fold_metrics(ARRAY[$1], false)).value
    END OPERATOR(pg_catalog.||) ($2::pg_catalog.text OPERATOR(pg_catalog.||) ',')
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_add(text, json) IS 'Internal: adds a row, as JSON, to a state.';

CREATE FUNCTION @extschema@._pgkeras_metrics_merge(first text, second text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (@extschema@._pgkeras_fold_metrics(ARRAY[first, second], false)).value;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_merge(text, text) IS 'Internal: merges the states of two segments.';

CREATE FUNCTION @extschema@._pgkeras_metrics_result(state text) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (@extschema@._pgkeras_fold_metrics(ARRAY[state], true)).value::jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_result(text) IS 'Internal: the result of madlib_metrics.';

CREATE FUNCTION @extschema@._pgkeras_metrics_step(state text, truth anynonarray, prediction float8) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN @extschema@._pgkeras_metrics_add(state, pg_catalog.json_build_array(
        @extschema@._pgkeras_metrics_value(truth), @extschema@._pgkeras_metrics_value(prediction)
    ));
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_step(text, anynonarray, float8) IS 'Internal: adds a row to a state.';

CREATE AGGREGATE @extschema@.madlib_metrics(truth anynonarray, prediction float8) (
    SFUNC = @extschema@._pgkeras_metrics_step, STYPE = text, SSPACE = 32768, INITCOND = E'N\n',
    COMBINEFUNC = @extschema@._pgkeras_metrics_merge, FINALFUNC = @extschema@._pgkeras_metrics_result
);
COMMENT ON AGGREGATE @extschema@.madlib_metrics(anynonarray, float8) IS
    'The metrics of predicted numbers, or of the probabilities of true.';

CREATE FUNCTION @extschema@._pgkeras_metrics_step(state text, truth anynonarray, prediction text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN @extschema@._pgkeras_metrics_add(state, pg_catalog.json_build_array(
        @extschema@._pgkeras_metrics_value(truth), prediction
    ));
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_step(text, anynonarray, text) IS 'Internal: adds a row to a state.';

CREATE AGGREGATE @extschema@.madlib_metrics(truth anynonarray, prediction text) (
    SFUNC = @extschema@._pgkeras_metrics_step, STYPE = text, SSPACE = 32768, INITCOND = E'N\n',
    COMBINEFUNC = @extschema@._pgkeras_metrics_merge, FINALFUNC = @extschema@._pgkeras_metrics_result
);
COMMENT ON AGGREGATE @extschema@.madlib_metrics(anynonarray, text) IS
    'The metrics of the results of madlib_predict.';

CREATE FUNCTION @extschema@._pgkeras_metrics_step(state text, truth anynonarray, prediction jsonb) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN @extschema@._pgkeras_metrics_add(state, pg_catalog.json_build_array(
        @extschema@._pgkeras_metrics_value(truth), prediction
    ));
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_step(text, anynonarray, jsonb) IS 'Internal: adds a row to a state.';

CREATE AGGREGATE @extschema@.madlib_metrics(truth anynonarray, prediction jsonb) (
    SFUNC = @extschema@._pgkeras_metrics_step, STYPE = text, SSPACE = 32768, INITCOND = E'N\n',
    COMBINEFUNC = @extschema@._pgkeras_metrics_merge, FINALFUNC = @extschema@._pgkeras_metrics_result
);
COMMENT ON AGGREGATE @extschema@.madlib_metrics(anynonarray, jsonb) IS
    'The metrics of the results of madlib_predict_proba.';

CREATE FUNCTION @extschema@._pgkeras_metrics_step(state text, truth anynonarray, prediction anynonarray) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    RETURN @extschema@._pgkeras_metrics_add(state, pg_catalog.json_build_array(
        @extschema@._pgkeras_metrics_value(truth), @extschema@._pgkeras_metrics_value(prediction)
    ));
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_metrics_step(text, anynonarray, anynonarray) IS 'Internal: adds a row to a state.';

CREATE AGGREGATE @extschema@.madlib_metrics(truth anynonarray, prediction anynonarray) (
    SFUNC = @extschema@._pgkeras_metrics_step, STYPE = text, SSPACE = 32768, INITCOND = E'N\n',
    COMBINEFUNC = @extschema@._pgkeras_metrics_merge, FINALFUNC = @extschema@._pgkeras_metrics_result
);
COMMENT ON AGGREGATE @extschema@.madlib_metrics(anynonarray, anynonarray) IS
    'The metrics of predicted labels that have the type of the truth.';
