"""The kinds of sensor and their labels, windowing, signal quality and features."""
