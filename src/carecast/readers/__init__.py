"""Tables of hospitals, series, visits and pings, from what `tabular` reads."""
