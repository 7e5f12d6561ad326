"""The live board: who is in each department, as of its log's latest event."""
