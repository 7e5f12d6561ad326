"""Ranking, travel times and routes."""
