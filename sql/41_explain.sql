CREATE FUNCTION @extschema@.madlib_confusion(model text, source text)
RETURNS TABLE (actual text, predicted text, "rows" bigint) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.explain.confusion', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS cells(actual pg_catalog.text, predicted pg_catalog.text, "rows" bigint);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_confusion(text, text) IS
    'How many rows of source have each pair of an actual and a predicted label.';

CREATE FUNCTION @extschema@.madlib_importance(model text, source text, repeats integer DEFAULT 5, seed integer DEFAULT 0)
RETURNS TABLE (feature text, importance float8, stddev float8) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.explain.importance', pg_catalog.json_build_array($1, $2, $3, $4));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS features(feature pg_catalog.text, importance pg_catalog.float8, stddev pg_catalog.float8);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_importance(text, text, integer, integer) IS
    'How much a model''s loss on source rises when each feature''s values are shuffled among the rows.';
