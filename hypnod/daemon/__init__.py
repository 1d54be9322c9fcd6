"""Beds, MQTT, metrics and the ward page."""
