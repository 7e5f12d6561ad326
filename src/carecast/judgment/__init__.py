"""Which readings can be believed. Frames in, frames out."""
