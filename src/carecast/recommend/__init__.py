"""Where to go: ranking, travel times and routes."""
