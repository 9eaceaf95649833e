-- Names the read policies of the tables in $1, and the views in $2, that depend on the clock or on chance.
-- A function's body records no dependencies, so each word in a definition is followed as a possible name.
WITH RECURSIVE reached(subject, definition) AS (
    SELECT format('policy %I on %s', polname, polrelid::regclass) COLLATE "C", pg_get_expr(polqual, polrelid) COLLATE "C"
    FROM pg_policy
    WHERE polcmd IN ('r', '*') AND polrelid = ANY (ARRAY(SELECT json_array_elements_text($1::json))::oid[])
    UNION
    SELECT format('view %s', id::oid::regclass), pg_get_viewdef(id::oid) FROM json_array_elements_text($2::json) id
    UNION
    SELECT subject, found.definition COLLATE "C"
    FROM reached,
        LATERAL (
            SELECT DISTINCT coalesce(word[1], lower(word[2]))::name
            FROM regexp_matches(reached.definition COLLATE "default", '"([^"]+)"|([[:alpha:]_][\w$]*)', 'g') word
        ) words(name),
        LATERAL (
            SELECT concat_ws(' ', prosrc, pg_get_function_sqlbody(oid), pg_get_expr(proargdefaults, 0)) COLLATE "C"
            FROM pg_proc WHERE proname = name COLLATE "C" AND oid >= 16384
            UNION ALL
            SELECT pg_get_viewdef(oid) FROM pg_class WHERE relname = name COLLATE "C" AND relkind = 'v' AND oid >= 16384
        ) found(definition)
)
SELECT json_agg(DISTINCT subject) FROM reached
WHERE definition ~* ('\m(now|(clock|statement|transaction)_timestamp|timeofday|age|random|gen_random_uuid)"?\s*\('
    || '|\m(current_(date|time|timestamp)|localtime|localtimestamp)\M|''(now|today|tomorrow|yesterday)''')
