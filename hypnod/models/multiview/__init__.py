"""Multi-view methods on plain arrays, one a file."""
