"""Forecasts of series. Frames in, frames out."""
