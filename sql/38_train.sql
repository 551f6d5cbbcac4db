-- A long fit commits checkpoints, so it is a series of steps, each in its own transaction.

CREATE FUNCTION @extschema@._pgkeras_train(arguments json, seconds float8, checkpoint_seconds float8)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.train.step', pg_catalog.json_build_array($1, $2, $3));
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_train(json, float8, float8) IS
    'Internal: trains for some seconds, and returns the progress or the result.';

-- The next two routines copy madlib_fit's parameters, so that its declaration is the only list of them.
DO $declare$
DECLARE
    fit record;
    parameters text;
    numbered text;
    named text;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;

    SELECT oid, proargnames, proargtypes INTO STRICT fit FROM pg_proc
    WHERE proname = 'madlib_fit' AND obj_description(oid, 'pg_proc') <> 'Retired by an upgrade of pgkeras.'
          AND pronamespace = (SELECT extnamespace FROM pg_extension WHERE extname = 'pgkeras');
    parameters := pg_get_function_arguments(fit.oid);
    SELECT string_agg('$' || n, ', ' ORDER BY n),
           string_agg(format('%L, $%s%s', fit.proargnames[n], n, CASE fit.proargtypes[n - 1]
               WHEN 'json'::regtype THEN '::pg_catalog.text' WHEN 'float8'::regtype THEN '::numeric'
           END), ', ' ORDER BY n)
    INTO numbered, named FROM generate_subscripts(fit.proargnames, 1) n;

    EXECUTE format($create$
        CREATE FUNCTION @extschema@._pgkeras_fit_arguments(%s) RETURNS json LANGUAGE sql STABLE AS $$
            SELECT pg_catalog.json_build_object(%s)
        $$;
        COMMENT ON FUNCTION @extschema@._pgkeras_fit_arguments(%s) IS 'Internal: the arguments of a fit, by name.'
    $create$, parameters, named, pg_get_function_identity_arguments(fit.oid));

    IF NOT @extschema@._pgkeras_on_greenplum() THEN  -- Greenplum 6 has no procedures.
        EXECUTE format($create$
            CREATE PROCEDURE @extschema@.madlib_train(
                %s, checkpoint_seconds float8 DEFAULT 60, INOUT result jsonb DEFAULT NULL
            ) LANGUAGE plpgsql AS $$
            DECLARE
                step json := pg_catalog.json_build_array(
                    @extschema@._pgkeras_fit_arguments(%s), checkpoint_seconds, checkpoint_seconds
                );
                outcome @extschema@._pgkeras_outcome;
                refusal pg_catalog.text;
            BEGIN
                -- Both statements always fail in a block with a handler. Their messages, in whatever language, are
                -- the same only if the caller's transaction could not be ended from here at all.
                BEGIN
                    COMMIT;
                EXCEPTION WHEN invalid_transaction_termination THEN
                    refusal := SQLERRM;
                END;
                BEGIN
                    ROLLBACK;
                EXCEPTION WHEN invalid_transaction_termination THEN
                    IF SQLERRM OPERATOR(pg_catalog.=) refusal THEN
                        RAISE USING ERRCODE = 'invalid_transaction_termination',
                            MESSAGE = 'madlib_train cannot run inside a transaction block or a function',
                            DETAIL = 'It commits its checkpoints.',
                            HINT = 'Send the CALL by itself, with autocommit on. To train inside a transaction, use madlib_fit.';
                    END IF;
                END;
                PERFORM @extschema@._pgkeras_call('api.train.abandon', '[]');
                result := NULL;
                WHILE result IS NULL LOOP
                    COMMIT;
                    outcome := @extschema@._pgkeras_call('api.train.step', step);
                    IF outcome.failure IS NOT NULL THEN
                        PERFORM @extschema@._pgkeras_call('api.train.abandon', '[]');
                        COMMIT;
                    END IF;
                    @raise_failure@
                    result := outcome.value::pg_catalog.jsonb OPERATOR(pg_catalog.->) 'result';
                END LOOP;
            END
            $$;
            COMMENT ON PROCEDURE @extschema@.madlib_train IS
                'Trains as madlib_fit does, and commits checkpoints. The same call goes on from the last one.'
        $create$, parameters, numbered);
    END IF;
END
$declare$;

CREATE FUNCTION @extschema@.madlib_fits()
RETURNS TABLE (
    model text, status text, pid integer, progress text, best_loss float8, seconds float8, saved_at timestamptz
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.fits.fits', '[]');
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS fits(
        model pg_catalog.text, status pg_catalog.text, pid integer, progress pg_catalog.text,
        best_loss pg_catalog.float8, seconds pg_catalog.float8, saved_at pg_catalog.timestamptz
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_fits() IS 'The running fits, and the unfinished ones that the caller can read.';

CREATE FUNCTION @extschema@.madlib_keep_fit(model text, replace boolean DEFAULT false)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.fits.keep_fit', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_keep_fit(text, boolean) IS
    'Ends an unfinished fit, and stores its best epoch as the model.';

CREATE FUNCTION @extschema@.madlib_discard_fit(model text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.fits.discard_fit', pg_catalog.json_build_array($1));
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_discard_fit(text) IS 'Drops the checkpoint of an unfinished fit, and returns its name.';
