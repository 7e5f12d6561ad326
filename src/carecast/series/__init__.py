"""A workspace's readings, whatever their source: which are believed, their hourly form, usual week and public form."""
