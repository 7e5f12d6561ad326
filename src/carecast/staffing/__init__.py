"""Rosters of doctors: simulate the waits that one gives, and search for the one that meets a target."""
