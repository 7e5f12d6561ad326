"""Waits from visit logs. Frames in, frames out."""
