"""General estimators that know nothing of hospitals."""
