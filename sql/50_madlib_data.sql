-- The functions that have MADlib's names also have its argument names, types and order.

CREATE FUNCTION @extschema@._pgkeras_as_blocks(encoding text, records bytea)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "as_blocks", encoding, records, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_as_blocks(text, bytea) IS 'Internal: records in the layout of a packed table.';

CREATE FUNCTION @extschema@.training_preprocessor_dl(
    source_table varchar, output_table varchar, dependent_varname varchar, independent_varname varchar,
    buffer_size integer DEFAULT NULL, normalizing_const real DEFAULT 1.0, num_classes integer[] DEFAULT NULL,
    distribution_rules text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'madlib.preprocess.training', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6::pg_catalog.float8::numeric, $7, $8)
    );
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.training_preprocessor_dl(
    varchar, varchar, varchar, varchar, integer, real, integer[], text
) IS
    'Shuffles, scales and packs rows for madlib_keras_fit, into output_table and its _summary.';

CREATE FUNCTION @extschema@.validation_preprocessor_dl(
    source_table varchar, output_table varchar, dependent_varname varchar, independent_varname varchar,
    training_preprocessor_table varchar, buffer_size integer DEFAULT NULL, distribution_rules text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'madlib.preprocess.validation', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6, $7)
    );
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.validation_preprocessor_dl(
    varchar, varchar, varchar, varchar, varchar, integer, text
) IS
    'Packs rows with the classes and the normalizing constant of a packed training table.';

CREATE FUNCTION @extschema@.load_keras_model(
    keras_model_arch_table varchar, model_arch json, model_weights bytea DEFAULT NULL, name text DEFAULT NULL,
    description text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'madlib.architectures.load', pg_catalog.json_build_array($1, $2::pg_catalog.text, $4, $5), $3
    );
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.load_keras_model(varchar, json, bytea, text, text) IS
    'Adds an architecture, and any weights, to a table under the next model_id. Creates the table if need be.';

CREATE FUNCTION @extschema@.delete_keras_model(
    keras_model_arch_table varchar, model_id integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.architectures.delete', pg_catalog.json_build_array($1, $2));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.delete_keras_model(varchar, integer) IS
    'Deletes an architecture, and drops the table with its last row.';

CREATE FUNCTION @extschema@.gpu_configuration(
    output_table text, source text DEFAULT 'tensorflow'
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('madlib.gpus.configuration', pg_catalog.json_build_array($1, $2));
    @raise_failure@
END
$$;
COMMENT ON FUNCTION @extschema@.gpu_configuration(text, text) IS
    'Creates output_table(hostname, gpu_descr) with a row for each GPU that tensorflow or nvidia reports.';
