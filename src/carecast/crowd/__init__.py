"""Counting outpatients from pings. Frames in, frames out."""
