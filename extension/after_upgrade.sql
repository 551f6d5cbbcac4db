-- This file ends an upgrade script. It drops what before_upgrade.sql retired and sql/ did not declare again.
-- A retired function hands its owner, its grants and the views that call it to its successor. That is the function of
-- the same name, and for a public one, the overload whose arguments begin with the old ones.

DO $$
DECLARE
    retired oid[];
    rules text[];
    rule text;
    blockers text;
    successor regprocedure;
    member record;
    privilege record;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;

    retired := ARRAY(
        SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND extname = 'pgkeras'
        WHERE classid = 'pg_proc'::regclass AND deptype = 'e'
              AND obj_description(objid, 'pg_proc') = 'Retired by an upgrade of pgkeras.'
    );

    -- These definitions are read while the old functions have their names, and run once only the successors do.
    rules := ARRAY(
        SELECT regexp_replace(
            regexp_replace(pg_get_ruledef(r.oid), '^CREATE', 'CREATE OR REPLACE'), '[.]retired_(madlib_[a-z_]+[(])', E'.\\1', 'g'
        )
        FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class AND relkind <> 'm'
        WHERE r.oid IN (
            SELECT objid FROM pg_depend
            WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_proc'::regclass AND refobjid = ANY (retired)
        )
    );

    FOR member IN
        SELECT oid::regprocedure AS signature, proname AS name, pronamespace, proargtypes, proowner, proacl,
               CASE WHEN pg_get_function_result(oid) IS NULL THEN 'PROCEDURE' ELSE 'FUNCTION' END AS kind
        FROM pg_proc WHERE oid = ANY (retired)
    LOOP
        SELECT p.oid INTO successor
        FROM pg_proc p
        JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
        JOIN pg_extension e ON e.oid = refobjid AND extname = 'pgkeras'
        WHERE p.oid <> ALL (retired) AND (
            'retired_' || proname = member.name
            OR proname = member.name AND strpos(proargtypes::text || ' ', member.proargtypes::text || ' ') = 1
        )
        ORDER BY proargtypes <> member.proargtypes, pronargs LIMIT 1;

        IF left(member.name, 8) <> 'retired_' THEN
            EXECUTE format('ALTER FUNCTION %s RENAME TO %I', member.signature, 'retired_' || member.name);
        END IF;
        CONTINUE WHEN successor IS NULL;

        EXECUTE format('ALTER %s %s OWNER TO %I', member.kind, successor, pg_get_userbyid(member.proowner));
        CONTINUE WHEN member.proacl IS NULL;

        EXECUTE format('REVOKE ALL ON %s %s FROM PUBLIC', member.kind, successor);
        FOR privilege IN SELECT * FROM aclexplode(member.proacl) LOOP
            EXECUTE format(
                'GRANT EXECUTE ON %s %s TO %s %s',
                member.kind,
                successor,
                CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(privilege.grantee)) END,
                CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' END
            );
        END LOOP;
        -- The server has noted those grants as the extension's own, and pg_dump would leave them out.
        IF current_setting('server_version_num')::integer >= 90600 THEN
            DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = successor;
            DELETE FROM pg_shdepend
            WHERE classid = 'pg_proc'::regclass AND objid = successor AND deptype = 'i'
                  AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());
        END IF;
    END LOOP;

    FOREACH rule IN ARRAY coalesce(rules, '{}') LOOP
        EXECUTE rule;
    END LOOP;

    SELECT string_agg(DISTINCT pg_describe_object(classid, objid, 0), ', ') INTO blockers
    FROM pg_depend JOIN pg_proc p ON p.oid = refobjid
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (retired) AND proname !~ '^retired__pgkeras_';
    IF blockers IS NOT NULL THEN
        RAISE USING ERRCODE = 'dependent_objects_still_exist',
            MESSAGE = 'cannot update pgkeras while other objects call a function that gains arguments',
            DETAIL = format('these call one: %s', blockers),
            HINT = 'Drop them, update the extension, and create them again.';
    END IF;

    -- In this order, nothing is dropped before what uses it.
    FOR member IN
        SELECT contypid::regtype AS type, conname AS name FROM pg_constraint c
        JOIN pg_depend ON classid = 'pg_constraint'::regclass AND objid = c.oid
        WHERE contypid <> 0 AND refclassid = 'pg_proc'::regclass AND refobjid = ANY (retired)
    LOOP
        EXECUTE format('ALTER DOMAIN %s DROP CONSTRAINT %I', member.type, member.name);
    END LOOP;
    FOR member IN
        SELECT oid::regprocedure AS signature,
               CASE WHEN oid IN (SELECT aggfnoid FROM pg_aggregate) THEN 'AGGREGATE'
                    WHEN pg_get_function_result(oid) IS NULL THEN 'PROCEDURE' ELSE 'FUNCTION' END AS kind
        FROM pg_proc WHERE oid = ANY (retired) ORDER BY kind
    LOOP
        EXECUTE format('DROP %s %s', member.kind, member.signature);
    END LOOP;
    EXECUTE 'DROP TYPE ' || (
        SELECT string_agg(t.oid::regtype::text, ', ')
        FROM pg_type t
        JOIN pg_depend ON classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'
        JOIN pg_extension e ON e.oid = refobjid AND extname = 'pgkeras'
        WHERE left(typname, 8) = 'retired_'
    );
END
$$;
