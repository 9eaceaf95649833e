-- $1: [kind, schema, name] for each name in a query. $2: the search path and the allow-lists.
-- Object ids from 16384 up are not built in.
WITH used AS (
    SELECT item ->> 0 AS kind, (item ->> 1)::name AS schema, (item ->> 2)::name AS name
    FROM jsonb_array_elements($1::jsonb) item
), path AS (
    SELECT n.oid, step.place
    FROM jsonb_array_elements_text($2::jsonb -> 'path') WITH ORDINALITY step(name, place)
    JOIN pg_namespace n ON n.nspname = step.name::name
), searched AS (
    SELECT used.*, path.oid AS namespace, path.place FROM used, path WHERE used.schema IS NULL
    UNION ALL
    SELECT used.*, n.oid, 0 FROM used JOIN pg_namespace n ON n.nspname = used.schema
    WHERE has_schema_privilege(n.oid, 'USAGE')
), relations AS (
    SELECT DISTINCT ON (s.schema, s.name) s.kind, s.schema, s.name, has_table_privilege(c.oid, 'SELECT') AS is_whole,
        c.relkind IN ('r', 'p', 'v', 'm', 'f') AND has_any_column_privilege(c.oid, 'SELECT') AND c.relname !~ '^pg_'
            AND n.nspname !~ '^(pg_|information_schema$|toolplane_tracking$)' AS is_open
    FROM searched s
    JOIN pg_class c ON c.relname = s.name AND c.relnamespace = s.namespace
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE s.kind = 'relation'
    ORDER BY s.schema, s.name, s.place
), types AS (
    SELECT DISTINCT ON (s.kind, s.schema, s.name) s.kind, s.schema, s.name, t.typtype,
        t.typtype = 'e' OR t.oid < 16384 AND $2::jsonb -> 'types' ? t.typname AS is_open
    FROM searched s JOIN pg_type t ON t.typname = s.name AND t.typnamespace = s.namespace
    WHERE s.kind IN ('type', 'scalar field', 'function')
    ORDER BY s.kind, s.schema, s.name, s.place
), functions AS (
    SELECT s.kind, s.schema, s.name, p.oid,
        CASE WHEN p.pronargs = 1 AND p.provariadic <> 0 THEN p.provariadic ELSE p.proargtypes[0] END AS first_type,
        p.pronargs >= 1 AND p.pronargs - p.pronargdefaults <= 1 AS takes_one
    FROM searched s JOIN pg_proc p ON p.proname = s.name AND p.pronamespace = s.namespace
), refused AS (
    SELECT kind, schema, name FROM used WHERE kind IN ('relation', 'type')
    EXCEPT SELECT kind, schema, name FROM relations WHERE is_open
    EXCEPT SELECT kind, schema, name FROM types WHERE is_open
    UNION ALL
    -- An extension's overloads, such as citext's, are trusted as the built-in ones are.
    SELECT kind, schema, name FROM functions f
    WHERE kind = 'function' AND oid >= 16384 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = f.oid AND deptype = 'e')
    UNION ALL
    SELECT kind, schema, name FROM searched s JOIN pg_operator o ON o.oprname = s.name AND o.oprnamespace = s.namespace
    WHERE kind = 'operator' AND o.oid >= 16384 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_operator'::regclass AND objid = o.oid AND deptype = 'e')
    UNION ALL
    SELECT kind, schema, name FROM functions f
    WHERE kind IN ('field', 'scalar field') AND takes_one
        AND NOT (f.oid < 16384 AND ($2::jsonb -> 'functions' ? name OR $2::jsonb -> 'types' ? name))
        AND (kind = 'scalar field'
            OR (SELECT typtype IN ('c', 'd', 'p') FROM pg_type WHERE oid = first_type)
            OR EXISTS (SELECT FROM pg_cast WHERE casttarget = first_type AND castcontext = 'i' AND oid >= 16384
                AND (SELECT typtype = 'c' FROM pg_type WHERE oid = castsource)))
    UNION ALL
    -- After a dot, or called as a function, a type's name is a cast.
    SELECT kind, schema, name FROM types
    WHERE kind = 'scalar field' AND NOT is_open AND typtype <> 'c' OR kind = 'function' AND typtype = 'd'
)
SELECT json_build_object(
    'refused', (SELECT json_build_array(kind, schema, name) FROM refused ORDER BY kind DESC, name LIMIT 1),
    'partlyHidden', ARRAY(SELECT json_build_array(schema, name) FROM relations WHERE NOT is_whole ORDER BY name))
