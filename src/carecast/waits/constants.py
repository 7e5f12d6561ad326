"""What callers need to know of wait models without importing Numba."""

FEWEST_WAITS = 10
"""Below this there is no median worth giving."""
FEWEST_TO_LEARN = 200
"""Below this there is only the median."""
WAIT_COLUMNS = ("wait_min", "wait_min_q10", "wait_min_q90")
