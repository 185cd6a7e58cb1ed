"""A trained network's answers."""
