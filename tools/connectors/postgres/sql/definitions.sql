-- For each list of relations in $1, a digest of the catalog rows that decide what a read of them gives. Any change to
-- a row gives it a new xmin. The catalogs that grow with each column or partition are read for those relations alone.
WITH common(digest) AS MATERIALIZED (
    SELECT sum(hashoidextended(id, xmin::text::bigint)) FROM (
        SELECT oid, xmin FROM pg_namespace WHERE nspname !~ '^pg_(temp|toast)'
        UNION ALL SELECT oid, xmin FROM pg_proc WHERE oid >= 16384 OR proacl IS NOT NULL
        UNION ALL SELECT oid, xmin FROM pg_type WHERE oid >= 16384 AND typtype <> 'c' AND typcategory <> 'A'
        UNION ALL SELECT oid, xmin FROM pg_enum
        UNION ALL SELECT oid, xmin FROM pg_operator WHERE oid >= 16384
        UNION ALL SELECT oid, xmin FROM pg_cast WHERE oid >= 16384
    ) rows(id, xmin)
)
SELECT json_agg(concat(common.digest, '/', (
    SELECT sum(hashoidextended(id, xmin::text::bigint))
    FROM (SELECT jsonb_array_elements_text(relations)::oid) listed(relation), LATERAL (
        -- With its namesakes, which can take its place on the search path.
        SELECT oid, xmin FROM pg_class
        WHERE relname = (SELECT relname FROM pg_class WHERE oid = relation) AND relpersistence <> 't'
        UNION ALL SELECT attnum::int::oid, xmin FROM pg_attribute WHERE attrelid = relation AND attnum > 0
        UNION ALL SELECT oid, xmin FROM pg_policy WHERE polrelid = relation
        UNION ALL SELECT oid, xmin FROM pg_rewrite WHERE ev_class = relation
        UNION ALL SELECT oid, xmin FROM pg_trigger WHERE tgrelid = relation
        UNION ALL SELECT inhrelid, xmin FROM pg_inherits WHERE inhparent = relation
        UNION ALL SELECT inhparent, xmin FROM pg_inherits WHERE inhrelid = relation
    ) rows(id, xmin))) ORDER BY place)
FROM common, jsonb_array_elements($1::jsonb) WITH ORDINALITY asked(relations, place)
