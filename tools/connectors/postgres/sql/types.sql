-- The types in $1, and those that they are made of.
WITH RECURSIVE needed(id) AS (
    SELECT jsonb_array_elements_text($1::jsonb)::oid
    UNION
    SELECT part FROM needed, LATERAL (
        SELECT unnest(ARRAY[typbasetype, typelem] || ARRAY(
            SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))
        FROM pg_type WHERE oid = needed.id) parts(part)
    WHERE part <> 0
)
SELECT coalesce(json_object_agg(id, (
    SELECT json_build_object(
        'name', format_type(oid, NULL),
        'output', (SELECT proname FROM pg_proc WHERE oid = typoutput),
        'base', typbasetype::bigint,
        'element', typelem::bigint,
        'delimiter', typdelim,
        'fields', CASE WHEN typtype = 'c' THEN to_json(ARRAY(
            SELECT json_build_array(attname, atttypid::bigint) FROM pg_attribute
            WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)) END)
    FROM pg_type WHERE oid = id)), '{}')
FROM needed
