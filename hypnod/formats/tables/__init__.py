"""Tables in text files: what scorings and signals share, and the tables of signals."""
