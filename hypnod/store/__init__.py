"""Nights and the outbox, in SQLite."""
