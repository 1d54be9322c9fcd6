"""One bed's windows to results: synchronous, with no I/O."""
