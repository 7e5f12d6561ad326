"""Alembic scripts that bring a database to the current schema."""
