"""Users' files, databases and frames to typed tables."""
