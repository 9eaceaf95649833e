"""The PostgreSQL connector."""
