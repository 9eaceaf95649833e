BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL lock_timeout = '5s';
SET LOCAL client_min_messages = warning;

-- A role that runs pg_dump and is not a superuser now needs pg_read_all_data.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_namespace WHERE nspname = 'toolplane_tracking' AND nspowner <> to_regrole(quote_ident(current_user))) THEN
        RAISE 'The schema toolplane_tracking exists, and belongs to another role';
    END IF;
END $$;
-- The logins that earlier runs let in, noted before default privileges can add to them.
SELECT set_config('toolplane.logins', ARRAY(
    SELECT grantee FROM pg_namespace, aclexplode(nspacl)
    WHERE nspname = 'toolplane_tracking' AND grantee NOT IN (0, nspowner)
    INTERSECT
    SELECT grantee FROM pg_proc, aclexplode(proacl)
    WHERE pronamespace = to_regnamespace('toolplane_tracking') AND proname = 'prune')::text, true);
CREATE SCHEMA IF NOT EXISTS toolplane_tracking;

-- One row for each table that a transaction wrote; table 0 stands for DDL. No two transactions share a key, so
-- writers never wait for each other. Unlogged: no entry outlives a crash, and no publication should carry this.
CREATE UNLOGGED TABLE IF NOT EXISTS toolplane_tracking.changes (
    table_id oid,
    transaction_id xid8,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (table_id, transaction_id)
);
-- The highest transaction id that the log may lack. A crash empties both tables, though a prepared transaction
-- survives it, so the log vouches for nothing until this row is back.
CREATE UNLOGGED TABLE IF NOT EXISTS toolplane_tracking.horizon (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    transaction_id xid8 NOT NULL
);
-- Ids restored from another cluster would mean nothing here.
DELETE FROM toolplane_tracking.horizon WHERE transaction_id > pg_current_xact_id();
INSERT INTO toolplane_tracking.horizon VALUES (true, pg_current_xact_id()) ON CONFLICT DO NOTHING;

CREATE OR REPLACE FUNCTION toolplane_tracking.log_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$ BEGIN
    INSERT INTO toolplane_tracking.changes VALUES (TG_RELID, pg_current_xact_id()) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION toolplane_tracking.log_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    matters boolean;
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        matters := EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE (original OR normal) AND NOT is_temporary);
    ELSE
        -- A materialized view is never tracked, so its readers notice a refresh without the log.
        SELECT coalesce(bool_or(schema_name IS DISTINCT FROM 'pg_temp'), TG_TAG NOT LIKE 'DROP %' OR TG_TAG = 'DROP OWNED')
            AND TG_TAG <> 'REFRESH MATERIALIZED VIEW'
        INTO matters FROM pg_event_trigger_ddl_commands();
    END IF;
    IF matters THEN
        INSERT INTO toolplane_tracking.changes VALUES (0, pg_current_xact_id()) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- A digest of the roles, the event triggers and the log's own identity.
CREATE OR REPLACE FUNCTION toolplane_tracking.surroundings() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$ BEGIN
    RETURN (SELECT sum(hashtextextended(fact COLLATE "C", 0)) FROM (
-- What decides access outside the database's own catalogs. No event trigger fires for any of it.
SELECT ROW(oid, rolname, rolsuper, rolinherit, rolbypassrls, rolcanlogin)::text FROM pg_roles
UNION ALL SELECT m::text FROM pg_auth_members m
UNION ALL SELECT s::text FROM pg_db_role_setting s
UNION ALL SELECT ROW(oid, datdba, datacl)::text FROM pg_database WHERE datname = current_database()
UNION ALL SELECT concat(oid, ':', xmin) FROM pg_event_trigger
UNION ALL SELECT concat(extract(epoch FROM pg_postmaster_start_time()), pg_relation_filenode('toolplane_tracking.changes'))
    ) facts(fact));
END $$;

-- No event trigger fires for REASSIGN OWNED, or for a DETACH PARTITION CONCURRENTLY that has not finished.
CREATE OR REPLACE FUNCTION toolplane_tracking.owners(tables jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$ BEGIN
    RETURN hashtextextended(ARRAY(
        SELECT ROW(
            (SELECT relowner FROM pg_class WHERE oid = id::oid),
            (SELECT bool_or(inhdetachpending) FROM pg_inherits WHERE inhrelid = id::oid))
        FROM jsonb_array_elements_text(tables) id)::text, 0);
END $$;

-- REASSIGN OWNED moves all that a role owns. The seal ends with one object of each owner, so that a check need look
-- up only those.
CREATE OR REPLACE FUNCTION toolplane_tracking.seal(tables jsonb) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT toolplane_tracking.surroundings() || '/' || toolplane_tracking.owners(tables) || '/' || (
        SELECT coalesce(jsonb_agg(jsonb_build_array(dbid, classid, objid, refobjid)), '[]') FROM (
            SELECT DISTINCT ON (refobjid) * FROM pg_shdepend
            WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND deptype = 'o'
                AND (classid IN ('pg_namespace'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass)
                    OR classid = 'pg_class'::regclass AND objid NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't'))
            ORDER BY refobjid, objid) witnesses)::text
$$;

-- For each proof: whether the log still reaches back to its snapshot, and has nothing that the snapshot missed.
CREATE OR REPLACE FUNCTION toolplane_tracking.unchanged(proofs jsonb) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    surroundings text := toolplane_tracking.surroundings();
    pruned xid8 := (SELECT transaction_id FROM toolplane_tracking.horizon WHERE only_row);
BEGIN
    RETURN (
        SELECT json_agg(
            -- The snapshot saw every pruned transaction: those that it missed below the horizon are running still.
            pruned IS NOT NULL AND pg_snapshot_xmax(snapshot) > pruned
            AND NOT EXISTS (
                SELECT FROM pg_snapshot_xip(snapshot) running
                WHERE running <= pruned AND pg_visible_in_snapshot(running, pg_current_snapshot()))
            AND starts_with(seal, surroundings || '/' || toolplane_tracking.owners(tables) || '/')
            AND NOT EXISTS (
                SELECT FROM jsonb_array_elements(split_part(seal, '/', 3)::jsonb) witness
                WHERE (witness ->> 3)::oid IS DISTINCT FROM (
                    SELECT refobjid FROM pg_shdepend
                    WHERE dbid = (witness ->> 0)::oid AND classid = (witness ->> 1)::oid AND objid = (witness ->> 2)::oid
                        AND deptype = 'o'
                    LIMIT 1))
            AND NOT EXISTS (
                SELECT FROM jsonb_array_elements_text(tables || '0') id, LATERAL (
                    SELECT FROM toolplane_tracking.changes
                    WHERE table_id = id::oid AND transaction_id >= pg_snapshot_xmin(snapshot)
                        AND NOT pg_visible_in_snapshot(transaction_id, snapshot)
                    LIMIT 1) missed)
            ORDER BY place)
        FROM ROWS FROM (jsonb_to_recordset(proofs) AS (snapshot pg_snapshot, tables jsonb, seal text))
            WITH ORDINALITY proof(snapshot, tables, seal, place));
END $$;

CREATE OR REPLACE FUNCTION toolplane_tracking.prune(keep_seconds integer) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO toolplane_tracking.horizon
    SELECT true, pg_current_xact_id() WHERE NOT EXISTS (SELECT FROM toolplane_tracking.horizon) ON CONFLICT DO NOTHING;
    WITH gone AS (
        DELETE FROM toolplane_tracking.changes
        WHERE at < now() - make_interval(secs => keep_seconds) RETURNING transaction_id
    )
    INSERT INTO toolplane_tracking.horizon AS old (transaction_id)
    SELECT transaction_id FROM gone WHERE transaction_id < pg_snapshot_xmax(pg_current_snapshot())
    ORDER BY transaction_id DESC LIMIT 1
    ON CONFLICT (only_row) DO UPDATE SET transaction_id = greatest(old.transaction_id, excluded.transaction_id)
$$;

-- Default privileges may have opened all this to others, and a trigger of theirs on the log would run as its owner.
DO $$
DECLARE
    space oid := to_regnamespace('toolplane_tracking');
    holder text;
BEGIN
    FOR holder IN
        SELECT 'PUBLIC' UNION
        SELECT grantee::regrole::text FROM (
            SELECT nspacl FROM pg_namespace WHERE oid = space
            UNION ALL SELECT relacl FROM pg_class WHERE relnamespace = space
            UNION ALL SELECT proacl FROM pg_proc WHERE pronamespace = space) lists(acl), aclexplode(acl)
        WHERE grantee NOT IN (0, to_regrole(quote_ident(current_user))::oid)
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA toolplane_tracking FROM %s CASCADE', holder);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA toolplane_tracking FROM %s CASCADE', holder);
        EXECUTE format('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA toolplane_tracking FROM %s CASCADE', holder);
    END LOOP;
    FOR holder IN SELECT unnest(current_setting('toolplane.logins')::oid[])::regrole::text LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA toolplane_tracking TO %s', holder);
        EXECUTE format('GRANT EXECUTE ON FUNCTION toolplane_tracking.seal, toolplane_tracking.unchanged, '
            'toolplane_tracking.prune TO %s', holder);
    END LOOP;
END $$;

DROP EVENT TRIGGER IF EXISTS toolplane_tracking_ddl;
DROP EVENT TRIGGER IF EXISTS toolplane_tracking_drop;

-- ALWAYS: the triggers also fire under session_replication_role = replica.
DO $$
DECLARE
    target regclass;
BEGIN
    FOR target IN
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$|toolplane_tracking$)'
            AND pg_has_role(c.relowner, 'USAGE')
            AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'toolplane_tracking' AND tgenabled = 'A')
        ORDER BY c.oid
    LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER toolplane_tracking AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
            'FOR EACH STATEMENT EXECUTE FUNCTION toolplane_tracking.log_write()', target);
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER toolplane_tracking', target);
    END LOOP;
END $$;

CREATE EVENT TRIGGER toolplane_tracking_ddl ON ddl_command_end EXECUTE FUNCTION toolplane_tracking.log_ddl();
CREATE EVENT TRIGGER toolplane_tracking_drop ON sql_drop EXECUTE FUNCTION toolplane_tracking.log_ddl();
ALTER EVENT TRIGGER toolplane_tracking_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER toolplane_tracking_drop ENABLE ALWAYS;

GRANT USAGE ON SCHEMA toolplane_tracking TO "gateway";
GRANT EXECUTE ON FUNCTION toolplane_tracking.seal, toolplane_tracking.unchanged, toolplane_tracking.prune TO "gateway";

COMMIT;
