"""Who is calling: API tokens, JWTs and the rights that they resolve to."""
