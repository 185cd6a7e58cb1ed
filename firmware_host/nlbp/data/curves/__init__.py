"""Activation curves that a user names, measures or programs."""
