CREATE FUNCTION @extschema@.madlib_import_encoder(
    encoder text, graph bytea, tokenizer bytea, pooling text DEFAULT 'mean', unit_length boolean DEFAULT true,
    max_tokens integer DEFAULT 512, prefix text DEFAULT NULL, lower_case boolean DEFAULT false,
    replace boolean DEFAULT false, truncation_side text DEFAULT NULL
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'api.import_encoder.import_encoder',
        pg_catalog.json_build_array($1, pg_catalog.length($3), $4, $5, $6, $7, $8, $9, $10),
        $3 OPERATOR(pg_catalog.||) $2
    );
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_import_encoder(
    text, bytea, bytea, text, boolean, integer, text, boolean, boolean, text
) IS 'Stores an ONNX graph and its tokenizer.json as the table encoder. Only for superusers.';

CREATE FUNCTION @extschema@._pgkeras_embed_text(
    encoder text, input bytea, token text, schemas name[] DEFAULT pg_catalog.current_schemas(true)
) RETURNS @extschema@._pgkeras_outcome LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas), "embed_text", encoder, input, token, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_embed_text(text, bytea, text, name[]) IS 'Internal: the vector of one text.';

CREATE FUNCTION @extschema@.madlib_embed(encoder text, input text) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_embed_text($1, @extschema@._pgkeras_utf8($2), NULL);
    @raise_failure@
    RETURN outcome.value::real[];
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_embed(text, text) IS 'The vector that a pretrained encoder gives for a text.';

-- A zero byte tells a file from a text, which never has one.
CREATE FUNCTION @extschema@.madlib_embed(encoder text, input bytea) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_embed_text($1, pg_catalog.decode('00', 'hex') OPERATOR(pg_catalog.||) $2, NULL);
    @raise_failure@
    RETURN outcome.value::real[];
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_embed(text, bytea) IS
    'The vector that a pretrained encoder gives for an image file.';

CREATE FUNCTION @extschema@.madlib_embed_table(
    encoder text, source text, output text, id_column text, text_column text, replace boolean DEFAULT false
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.embed_table.embed_table', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6));
    @raise_failure@
    RETURN outcome.value::bigint;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_embed_table(text, text, text, text, text, boolean) IS
    'Writes the id and the embedding of each row of source to the table output, and returns the number of rows.';

CREATE FUNCTION @extschema@._pgkeras_embed_texts(request text, texts bytea[])
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "embed_texts", request, texts, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_embed_texts(text, bytea[]) IS 'Internal: the vectors of a batch of texts.';

CREATE FUNCTION @extschema@._pgkeras_embed_records(request text, buffer bytea)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "embed_records", request, buffer, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_embed_records(text, bytea) IS 'Internal: a buffer with vectors for its texts.';

-- On Greenplum madlib_embed is plain SQL, for the reason that 33_predict_greenplum.sql gives.

CREATE FUNCTION @extschema@._pgkeras_hold_encoder(encoder text, schemas name[] DEFAULT pg_catalog.current_schemas(true))
RETURNS @extschema@._pgkeras_outcome LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas), "hold_encoder", encoder, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_hold_encoder(text, name[]) IS
    'Internal: reads an encoder on Greenplum''s coordinator.';

CREATE FUNCTION @extschema@._pgkeras_encoder_token(encoder text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    IF pg_catalog.current_setting('gp_role') OPERATOR(pg_catalog.<>) 'dispatch' THEN
        RETURN NULL;
    END IF;
    outcome := @extschema@._pgkeras_hold_encoder($1);
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_encoder_token(text) IS
    'Internal: the token of an encoder that the coordinator holds.';

CREATE FUNCTION @extschema@._pgkeras_vector(
    encoder text, input bytea, token text, schemas name[] DEFAULT pg_catalog.current_schemas(true)
) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_embed_text($1, $2, $3, $4);
    @raise_failure@
    RETURN outcome.value::real[];
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_vector(text, bytea, text, name[]) IS
    'Internal: encodes one text on Greenplum, or raises the failure.';

DO $greenplum$
BEGIN
    IF @extschema@._pgkeras_on_greenplum() THEN
        CREATE OR REPLACE FUNCTION @extschema@.madlib_embed(encoder text, input text) RETURNS real[]
        LANGUAGE sql STABLE AS $$
            SELECT @extschema@._pgkeras_vector($1, @extschema@._pgkeras_utf8($2), @extschema@._pgkeras_encoder_token($1))
        $$;
        CREATE OR REPLACE FUNCTION @extschema@.madlib_embed(encoder text, input bytea) RETURNS real[]
        LANGUAGE sql STABLE AS $$
            SELECT @extschema@._pgkeras_vector(
                $1, pg_catalog.decode('00', 'hex') OPERATOR(pg_catalog.||) $2, @extschema@._pgkeras_encoder_token($1)
            )
        $$;
    END IF;
END
$greenplum$;
