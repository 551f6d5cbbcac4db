-- These functions predict for a whole table.

CREATE FUNCTION @extschema@.madlib_predict_table(
    model text, source text, output text, id_column text, use_gpus boolean DEFAULT false,
    replace boolean DEFAULT false, keep text[] DEFAULT NULL, probabilities boolean DEFAULT false, label text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'api.predict_table.predict_table', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6, $7, $8, $9)
    );
    @raise_failure@
    RETURN outcome.value::bigint;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_table(text, text, text, text, boolean, boolean, text[], boolean, text) IS
    'Creates output(id_column, prediction, probability) with a row for each row of source, and returns their number.';

-- A hash aggregate would hold every batch in memory at once.
CREATE FUNCTION @extschema@._pgkeras_scores(query text, request text)
RETURNS TABLE (id text, prediction text, probability float8, probabilities jsonb) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET enable_hashagg = off AS $$
BEGIN
    RETURN QUERY EXECUTE $1 USING $2;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_scores(text, text) IS 'Internal: runs the query that scores a table.';

-- The rows are gathered, on disk if need be, before the first is returned. A PL/Python function that returned them as
-- they came would keep a cursor between calls, and crash the server when the outer query ended early.
CREATE FUNCTION @extschema@.madlib_score(
    model text, source text, id_column text, with_probabilities boolean DEFAULT true, label text DEFAULT NULL
) RETURNS TABLE (id text, prediction text, probability float8, probabilities jsonb) LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_read('api.score.score_query', pg_catalog.json_build_array($1, $2, $3, $4, $5));
    @raise_failure@
    RETURN QUERY SELECT * FROM @extschema@._pgkeras_scores(
        pg_catalog.json_array_element_text(outcome.value::pg_catalog.json, 0),
        pg_catalog.json_array_element_text(outcome.value::pg_catalog.json, 1)
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_score(text, text, text, boolean, text) IS
    'The prediction for each row of source. It writes nothing.';

-- A function's SET clause would fail where optimizer_control is off.
CREATE FUNCTION @extschema@._pgkeras_swap_optimizer(value text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE previous text;
BEGIN
    IF @extschema@._pgkeras_on_greenplum() THEN
        IF pg_catalog.current_setting('optimizer_control')::boolean THEN
            previous := pg_catalog.current_setting('optimizer');
            PERFORM pg_catalog.set_config('optimizer', $1, true);
        END IF;
    END IF;
    RETURN previous;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_swap_optimizer(text) IS
    'Internal: sets Greenplum''s optimizer if that is allowed, and returns what it was.';

-- On Greenplum one query scores the whole table on the segments. EXECUTE ON INITPLAN would let the function be joined,
-- but Greenplum 6 crashes when an argument of such a function is a column.
DO $greenplum$
BEGIN
    IF @extschema@._pgkeras_on_greenplum() THEN
        CREATE OR REPLACE FUNCTION @extschema@.madlib_score(
            model text, source text, id_column text, with_probabilities boolean DEFAULT true, label text DEFAULT NULL
        ) RETURNS TABLE (id text, prediction text, probability float8, probabilities jsonb) LANGUAGE plpgsql AS $$
        DECLARE
            outcome @extschema@._pgkeras_outcome;
            optimizer text;
        BEGIN
            FOR attempts_left IN REVERSE 29..0 LOOP
                outcome := @extschema@._pgkeras_call('api.score.score_query', pg_catalog.json_build_array($1, $2, $3, $4, $5));
                @raise_failure@
                BEGIN
                    optimizer := @extschema@._pgkeras_swap_optimizer('off');
                    RETURN QUERY SELECT * FROM @extschema@._pgkeras_scores(
                        pg_catalog.json_array_element_text(outcome.value::pg_catalog.json, 0),
                        pg_catalog.json_array_element_text(outcome.value::pg_catalog.json, 1)
                    );
                    PERFORM @extschema@._pgkeras_swap_optimizer(optimizer);
                    RETURN;
                EXCEPTION WHEN serialization_failure THEN  -- The model was replaced between the two steps.
                    IF attempts_left OPERATOR(pg_catalog.=) 0 THEN
                        RAISE;
                    END IF;
                END;
            END LOOP;
        END
        $$;
    ELSE  -- Compiling the query would take longer than running it.
        ALTER FUNCTION @extschema@._pgkeras_scores(text, text) SET jit = off;
    END IF;
END
$greenplum$;
