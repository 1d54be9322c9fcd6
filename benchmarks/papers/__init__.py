"""Reproduce the papers' claims: `python -m benchmarks.papers [EXPERIMENT...]`."""
