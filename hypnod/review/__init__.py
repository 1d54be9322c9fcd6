"""A person checks a night on its signals: what to look at, the traces, and the answers."""
