-- Statistics are reset by a crash that the postmaster survives. Epochs read the same in any time zone.
SELECT pg_catalog.json_build_array(
    pg_catalog.pg_current_snapshot(),
    pg_catalog.concat_ws('/',
        extract(epoch FROM pg_catalog.pg_postmaster_start_time()),
        extract(epoch FROM pg_catalog.pg_stat_get_bgwriter_stat_reset_time()),
        pg_catalog.current_database()),
    pg_catalog.pg_is_in_recovery())
