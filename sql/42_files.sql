CREATE FUNCTION @extschema@.madlib_export(model text) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.export_model.export_model', pg_catalog.json_build_array($1));
    @raise_failure@
    RETURN outcome.bytes;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_export(text) IS
    'A model as a .keras file that takes raw column values, for plain Keras or for madlib_import.';

CREATE FUNCTION @extschema@.madlib_import(
    model text, file bytea, labels text[] DEFAULT NULL, features text[] DEFAULT NULL, shape integer[] DEFAULT NULL,
    target text DEFAULT NULL, replace boolean DEFAULT false
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'api.import_model.import_model', pg_catalog.json_build_array($1, $3, $4, $5, $6, $7), $2
    );
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_import(text, bytea, text[], text[], integer[], text, boolean) IS
    'Stores a .keras or .h5 file as the table model, to predict with or to train further. Pass the rest by name.';
