"""Images as people have them, and the patterns that they become."""
