-- These functions retrain a model and review the result.

CREATE FUNCTION @extschema@.madlib_refit(
    model text, source text, "to" text DEFAULT NULL, validation_table text DEFAULT NULL, replace boolean DEFAULT false
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.refit.refit', pg_catalog.json_build_array($1, $2, $3, $4, $5));
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_refit(text, text, text, text, boolean) IS
    'Trains a model anew on source, with the arguments and the columns of its last fit.';

CREATE FUNCTION @extschema@.madlib_compare(
    a text, b text, source text, coverage float8 DEFAULT 0.95
) RETURNS TABLE (
    metric text, value_a float8, value_b float8, difference float8, lower float8, upper float8, better text
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.compare.compare', pg_catalog.json_build_array($1, $2, $3, $4::numeric));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS result(
        metric pg_catalog.text, a pg_catalog.float8, b pg_catalog.float8, difference pg_catalog.float8,
        lower pg_catalog.float8, upper pg_catalog.float8, better pg_catalog.text
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_compare(text, text, text, float8) IS
    'Each metric of two models on the same rows, with a confidence interval for b minus a.';

CREATE FUNCTION @extschema@.madlib_effects(
    model text, source text, feature text, label text DEFAULT NULL, points integer DEFAULT 20
) RETURNS TABLE (value text, class text, prediction float8, share float8) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.effects.effects', pg_catalog.json_build_array($1, $2, $3, $4, $5));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS result(value pg_catalog.text, label pg_catalog.text, prediction pg_catalog.float8, share pg_catalog.float8);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_effects(text, text, text, text, integer) IS
    'The mean prediction for the rows of source when feature is set to each of its usual values.';
