CREATE FUNCTION @extschema@.load_custom_function(
    object_table varchar, object bytea, name text, description text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.functions.load', pg_catalog.json_build_array($1, $3, $4), $2);
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.load_custom_function(varchar, bytea, text, text) IS
    'Stores a loss or a metric: a Python function (y_true, y_pred) pickled with dill. For superusers.';

CREATE FUNCTION @extschema@.load_top_k_accuracy_function(
    object_table varchar, k integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.functions.load_top_k', pg_catalog.json_build_array($1, $2));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.load_top_k_accuracy_function(varchar, integer) IS
    'Stores the metric top_<k>_accuracy. For superusers.';

CREATE FUNCTION @extschema@.delete_custom_function(
    object_table varchar, id integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.functions.delete', pg_catalog.json_build_array($1, $2));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar, integer) IS
    'Deletes a custom function by id, and drops the table with its last row. For superusers.';

CREATE FUNCTION @extschema@.delete_custom_function(
    object_table varchar, name text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.functions.delete', pg_catalog.json_build_array($1, $2));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar, text) IS
    'Deletes a custom function by name, and drops the table with its last row. For superusers.';
