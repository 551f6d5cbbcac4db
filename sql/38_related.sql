-- These functions make examples and features from related tables, which madlib_fit takes in its argument related.

CREATE FUNCTION @extschema@.madlib_examples(
    source text, output text, events text, outcome text DEFAULT 'any', horizon interval DEFAULT NULL,
    dates timestamptz[] DEFAULT NULL, every interval DEFAULT NULL, active interval DEFAULT NULL,
    created_column text DEFAULT NULL, replace boolean DEFAULT false
) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    DECLARE outcome @extschema@._pgkeras_outcome;  -- An inner block may reuse an argument's name.
    BEGIN
        outcome := @extschema@._pgkeras_call(
            'api.examples.examples', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
        );
        @raise_failure@
        RETURN outcome.value::bigint;
    END;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_examples(
    text, text, text, text, interval, timestamptz[], interval, interval, text, boolean
) IS 'Creates output(key, as_of, outcome), with each row of source at past dates and what its events did next.';

CREATE FUNCTION @extschema@.madlib_features(model text, source text, output text, replace boolean DEFAULT false)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.features.features', pg_catalog.json_build_array($1, $2, $3, $4));
    @raise_failure@
    RETURN outcome.value::bigint;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_features(text, text, text, boolean) IS
    'Creates output, with the columns of source and the features that a model takes from its related tables.';
