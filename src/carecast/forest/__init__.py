"""A compact forest trained on a user's table."""
