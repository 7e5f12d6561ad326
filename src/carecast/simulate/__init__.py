"""A synthetic city whose truth is known."""
