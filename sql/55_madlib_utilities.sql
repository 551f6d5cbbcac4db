-- MADlib's deep-learning tutorials call these functions of its other modules. A schema may have one already, from
-- MADlib or from a user who needed it. That function then stays, and the extension declares none of its name.

DO $utilities$
DECLARE
    home pg_catalog.oid := (SELECT extnamespace FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'pgkeras');
    taken pg_catalog.name[] := (
        SELECT coalesce(pg_catalog.array_agg(proname), '{}') FROM pg_catalog.pg_proc p
        WHERE pronamespace OPERATOR(pg_catalog.=) home AND NOT EXISTS (
            SELECT 1 FROM pg_catalog.pg_depend JOIN pg_catalog.pg_extension e ON e.oid OPERATOR(pg_catalog.=) refobjid
            WHERE objid OPERATOR(pg_catalog.=) p.oid AND extname OPERATOR(pg_catalog.=) 'pgkeras'
        )
    );
BEGIN
    -- In public, version() could only ever stand in the way of the server's own.
    IF NOT 'version' OPERATOR(pg_catalog.=) ANY (taken) AND NOT EXISTS (
        SELECT 1 FROM pg_catalog.pg_namespace WHERE oid OPERATOR(pg_catalog.=) home AND nspname OPERATOR(pg_catalog.=) 'public'
    ) THEN
        -- A search_path that names pg_catalog after this schema sends a bare version() here, so it gets the server's.
        CREATE FUNCTION @extschema@.version() RETURNS text LANGUAGE sql STABLE AS $$
            SELECT CASE WHEN pg_catalog.pg_function_is_visible('pg_catalog.version()'::pg_catalog.regprocedure)
                THEN pg_catalog.concat('MADlib version: 2.1.0, deep learning only, provided by pgkeras ', extversion)
                ELSE pg_catalog.version()
            END FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'pgkeras'
        $$;
        COMMENT ON FUNCTION @extschema@.version() IS 'The version of MADlib whose functions these are, and that of pgkeras.';
    END IF;

    IF NOT 'train_test_split' OPERATOR(pg_catalog.=) ANY (taken) THEN
        CREATE FUNCTION @extschema@.train_test_split(
            source_table text, output_table text, train_proportion float8, test_proportion float8 DEFAULT NULL,
            grouping_cols text DEFAULT NULL, target_cols text DEFAULT NULL, with_replacement boolean DEFAULT false,
            separate_output_tables boolean DEFAULT false
        ) RETURNS void LANGUAGE plpgsql AS $$
        DECLARE outcome @extschema@._pgkeras_outcome;
        BEGIN
            outcome := @extschema@._pgkeras_call(
                'madlib.splitting.train_test_split',
                pg_catalog.json_build_array($1, $2, $3::pg_catalog.text, $4::pg_catalog.text, $5, $6, $7, $8)
            );
            @raise_failure@
        END
        $$;
        COMMENT ON FUNCTION @extschema@.train_test_split(text, text, float8, float8, text, text, boolean, boolean) IS
            'Samples rows into output_table, with split 1 for training and 0 for testing, or into its _train and _test.';

        CREATE FUNCTION @extschema@.train_test_split(message varchar DEFAULT '') RETURNS varchar
        LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('train_test_split') $$;
        COMMENT ON FUNCTION @extschema@.train_test_split(varchar) IS 'Says how to call train_test_split.';
    END IF;

    IF NOT 'cols2vec' OPERATOR(pg_catalog.=) ANY (taken) THEN
        CREATE FUNCTION @extschema@.cols2vec(
            source_table varchar, output_table varchar, list_of_features varchar,
            list_of_features_to_exclude varchar DEFAULT NULL, cols_to_output varchar DEFAULT NULL
        ) RETURNS void LANGUAGE plpgsql AS $$
        DECLARE outcome @extschema@._pgkeras_outcome;
        BEGIN
            outcome := @extschema@._pgkeras_call(
                'madlib.vectors.cols2vec', pg_catalog.json_build_array($1, $2, $3, $4, $5)
            );
            @raise_failure@
        END
        $$;
        COMMENT ON FUNCTION @extschema@.cols2vec(varchar, varchar, varchar, varchar, varchar) IS
            'Joins columns into the array feature_vector of output_table, and lists them in its _summary.';

        CREATE FUNCTION @extschema@.cols2vec(message text DEFAULT '') RETURNS text
        LANGUAGE sql STABLE AS $$ SELECT @extschema@._pgkeras_help('cols2vec')::pg_catalog.text $$;
        COMMENT ON FUNCTION @extschema@.cols2vec(text) IS 'Says how to call cols2vec.';
    END IF;
END
$utilities$;
