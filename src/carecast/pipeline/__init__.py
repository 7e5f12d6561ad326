"""Jobs that join readers, methods and the workspace."""
