"""Features, encoders, the classifier and the bundle that holds them."""
