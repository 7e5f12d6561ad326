"""The Spark engine. It moves data and functions; what they compute is the local engine's own code."""
