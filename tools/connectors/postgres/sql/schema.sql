-- What the acting role may read. $1: words, each of which must occur in a name or a comment.
WITH visible AS NOT MATERIALIZED (
    SELECT a.*, col_description(a.attrelid, a.attnum) AS comment FROM pg_attribute a
    WHERE a.attnum > 0 AND NOT a.attisdropped AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
), tables AS NOT MATERIALIZED (
    SELECT c.oid, n.nspname, c.relname, c.relkind, obj_description(c.oid, 'pg_class') AS comment
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relname !~ '^pg_'
        AND n.nspname !~ '^(pg_|information_schema$|toolplane_tracking$)'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
), keys AS NOT MATERIALIZED (
    -- A key is shown only if all of its columns are, at both ends.
    SELECT k.conrelid, k.conname, k.contype, k.confrelid, own.names AS columns, far.names AS referenced
    FROM pg_constraint k,
        LATERAL (SELECT array_agg(attname ORDER BY array_position(k.conkey, attnum)) AS names
            FROM visible WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)) own,
        LATERAL (SELECT array_agg(attname ORDER BY array_position(k.confkey, attnum)) AS names
            FROM visible WHERE attrelid = k.confrelid AND attnum = ANY (k.confkey)) far
    WHERE cardinality(own.names) = cardinality(k.conkey)
        AND cardinality(far.names) IS NOT DISTINCT FROM cardinality(k.confkey)
)
SELECT nspname::text AS schema, relname::text AS name,
    CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' ELSE 'table' END
        AS kind,
    comment,
    (SELECT coalesce(json_agg(json_build_object(
            'name', attname, 'type', format_type(atttypid, atttypmod), 'nullable', NOT attnotnull, 'comment', v.comment
        ) ORDER BY attnum), '[]') FROM visible v WHERE attrelid = t.oid) AS columns,
    (SELECT to_json(columns) FROM keys WHERE conrelid = t.oid AND contype = 'p') AS "primaryKey",
    (SELECT coalesce(json_agg(columns ORDER BY conname), '[]') FROM keys WHERE conrelid = t.oid AND contype = 'u')
        AS "uniqueKeys",
    (SELECT coalesce(json_agg(json_build_object(
            'columns', columns, 'schema', target.nspname, 'table', target.relname, 'references', referenced
        ) ORDER BY conname), '[]')
        FROM keys JOIN tables target ON target.oid = confrelid WHERE conrelid = t.oid AND contype = 'f') AS "foreignKeys"
FROM (SELECT * FROM tables ORDER BY nspname, relname OFFSET 0) t
WHERE $1::text IS NULL OR (
    SELECT bool_and(strpos(words.text, word) > 0)
    FROM (
        SELECT lower(concat_ws(' ', t.nspname || '.' || t.relname, t.comment,
            string_agg(concat_ws(' ', attname, v.comment), ' ')) COLLATE "default") AS text
        FROM visible v WHERE attrelid = t.oid) words,
        regexp_split_to_table(lower($1::text), '\s+') word)
ORDER BY nspname, relname
