-- $1: relations that were read. A statement trigger fires only on the table that a write names, so a table
-- counts together with its partitions or children, and with every parent of those.
WITH RECURSIVE touched(id) AS (
    SELECT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = id::oid), id::oid)
    FROM jsonb_array_elements_text($1::jsonb) id
), below(id) AS (
    SELECT id FROM touched UNION SELECT inhrelid FROM below JOIN pg_inherits ON inhparent = id
), family(id) AS (
    SELECT id FROM below UNION SELECT inhparent FROM family JOIN pg_inherits ON inhrelid = id
), relations AS (
    SELECT id, c.* FROM family LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = id OFFSET 0) c ON true
)
SELECT json_build_object(
    'tables', coalesce(json_agg(id::bigint ORDER BY id), '[]'),
    -- pg_class is read under the snapshot, and pg_relation_filenode is not.
    'overtaken', bool_or(id IN (SELECT id FROM touched)
        AND (oid IS NULL OR relfilenode <> 0 AND relfilenode <> pg_relation_filenode(id))),
    'outside', min(CASE relkind WHEN 'f' THEN 'foreign_table' WHEN 'S' THEN 'sequence' END),
    'secured', json_agg(id::bigint) FILTER (WHERE relrowsecurity),
    'views', json_agg(id::bigint) FILTER (WHERE relkind = 'v'),
    'untracked', json_agg(id::regclass::text ORDER BY id::regclass::text) FILTER (WHERE
        id < 16384 OR relkind NOT IN ('v', 'c', 't') AND (
            NOT current_setting('track_counts')::bool
            -- Logical replication fires no statement triggers.
            OR EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = id)
            OR NOT EXISTS (
                SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
                WHERE tgrelid = id AND tgname = 'toolplane_tracking' AND tgenabled = 'A'
                    -- After each INSERT, UPDATE, DELETE or TRUNCATE statement, with no condition.
                    AND tgtype = 60 AND tgqual IS NULL AND tgattr = ''
                    AND p.proname = 'log_write' AND p.pronamespace = to_regnamespace('toolplane_tracking')))))
FROM relations
