"""Accuracy and cost of the forecasters. Run `python -m benchmarks.forecasting --help`."""
