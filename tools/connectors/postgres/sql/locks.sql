-- It names no relation, and so takes no lock of its own.
SELECT json_agg(DISTINCT relation::bigint) FROM pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'relation'
