CREATE FUNCTION @extschema@.madlib_models()
RETURNS TABLE (
    model text, task text, target text, metrics jsonb, validation_metrics jsonb, bytes bigint, trained_at timestamptz,
    problem text
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.models.list_models', '[]');
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS models(
        model pg_catalog.text, task pg_catalog.text, target pg_catalog.text, metrics pg_catalog.jsonb,
        validation_metrics pg_catalog.jsonb, bytes bigint, trained_at pg_catalog.timestamptz, problem pg_catalog.text
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_models() IS 'The models that the caller can read, in every schema.';

CREATE FUNCTION @extschema@.madlib_describe(model text)
RETURNS TABLE (part text, name text, type text, shape text, weights bigint, details text) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.describe.describe', pg_catalog.json_build_array($1));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS parts(
        part pg_catalog.text, name pg_catalog.text, type pg_catalog.text, shape pg_catalog.text, weights bigint,
        details pg_catalog.text
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_describe(text) IS
    'A model''s features with their encodings, its layers with their sizes, and its target.';

CREATE FUNCTION @extschema@.madlib_drop(model text, if_exists boolean DEFAULT false) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.drop.drop', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    -- Greenplum 6 gives NULL here if there are no rows.
    RETURN COALESCE(ARRAY(SELECT pg_catalog.json_array_elements_text(outcome.value::pg_catalog.json)), '{}');
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_drop(text, boolean) IS 'Drops all of a model''s tables, and returns their names.';

CREATE FUNCTION @extschema@.madlib_copy(model text, "to" text, replace boolean DEFAULT false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.copy.copy', pg_catalog.json_build_array($1, $2, $3));
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_copy(text, text, boolean) IS 'Copies all of a model''s tables, and returns the copy''s name.';

CREATE FUNCTION @extschema@.madlib_rename(model text, "to" text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.rename.rename', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_rename(text, text) IS 'Renames or moves all of a model''s tables, and returns the new name.';

-- Leaving the block by an exception releases the table's lock, so a long fit does not block another model's swap.
CREATE FUNCTION @extschema@._pgkeras_encoding_of(model regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE encoding text;
BEGIN
    EXECUTE pg_catalog.format('SELECT encoding::text FROM ONLY %s WHERE encoding IS NOT NULL LIMIT 1', $1) INTO encoding;
    RAISE EXCEPTION 'The read is undone.';
EXCEPTION WHEN OTHERS THEN
    RETURN encoding;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_encoding_of(regclass) IS
    'Internal: the encoding of a model, or NULL if it cannot be read at once.';
