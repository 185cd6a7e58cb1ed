"""What a user should be told about a run beyond its figures."""
