"""The state folder: samples in the signal log; nights, results and the outbox in SQLite."""
