SELECT to_json(toolplane_tracking.seal($1::jsonb))
