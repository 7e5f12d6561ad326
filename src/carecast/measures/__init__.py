"""A department's standard measures for each day, week or month, and whether they have really changed."""
