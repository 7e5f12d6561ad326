"""What callers need to know of bed models without importing Numba."""

from carecast.times import WEEK_MS

MOST_HOURS = 24
HOURS = (4, 8, 12)
FEWEST_DAYS = 7
"""Each weekday must have been seen."""
FEWEST_ADMISSIONS = 30
HISTORY_MS = 26 * WEEK_MS
"""A model learns from this much of a log."""
RECENT_MS = WEEK_MS
"""A prediction looks this far back."""
MOST_FREE_BEDS = 100_000
