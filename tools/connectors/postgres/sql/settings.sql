-- $1: [name, value] pairs, set in order until the transaction ends.
SELECT pg_catalog.set_config(
    pg_catalog.json_array_element_text(pair, 0), pg_catalog.json_array_element_text(pair, 1), true)
FROM pg_catalog.json_array_elements($1::pg_catalog.json) pair
