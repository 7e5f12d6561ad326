"""What an ingest stores. Each kind of input declares itself in one module, and is listed here."""

from carecast.inputs import pings, series, visits

INPUTS = (series.INPUT, visits.INPUT, pings.INPUT)
