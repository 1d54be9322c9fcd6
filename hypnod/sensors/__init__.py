"""Sources, recordings and scorings; windowing; signal quality."""
