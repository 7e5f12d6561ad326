"""Benchmarks. Run one from the project's folder, as `python -m benchmarks.NAME --help`."""
