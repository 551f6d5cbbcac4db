-- An upgrade script is this file, then sql/ with OR REPLACE on its public functions, then after_upgrade.sql.
-- This part marks every function as retired, with a comment that sql/ overwrites on those that it still declares.
-- Internal functions and types may have changed in any way, so they are also moved aside, to be made anew.
-- So are aggregates and procedures, which sql/ cannot replace in place.

DO $$
DECLARE
    member record;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;

    FOR member IN
        SELECT p.oid::regprocedure AS signature, proname AS name,
               CASE WHEN p.oid IN (SELECT aggfnoid FROM pg_aggregate) THEN 'AGGREGATE'
                    WHEN pg_get_function_result(p.oid) IS NULL THEN 'PROCEDURE' ELSE 'FUNCTION' END AS kind
        FROM pg_proc p
        JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
        JOIN pg_extension e ON e.oid = refobjid AND extname = 'pgkeras'
    LOOP
        EXECUTE format('COMMENT ON %s %s IS %L', member.kind, member.signature, 'Retired by an upgrade of pgkeras.');
        IF left(member.name, 9) = '_pgkeras_' OR member.kind <> 'FUNCTION' THEN
            EXECUTE format('ALTER %s %s RENAME TO %I', member.kind, member.signature, 'retired_' || member.name);
        END IF;
    END LOOP;

    FOR member IN
        SELECT t.oid::regtype AS type, typname AS name
        FROM pg_type t
        JOIN pg_depend ON classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'
        JOIN pg_extension e ON e.oid = refobjid AND extname = 'pgkeras'
        WHERE typcategory <> 'A'
    LOOP
        EXECUTE format('ALTER TYPE %s RENAME TO %I', member.type, 'retired_' || member.name);
    END LOOP;
END
$$;
