"""What users wait for. `python -m benchmarks.cost` prints the table."""
