"""YAML to validated, typed settings."""
