"""Any source (files, databases, frames) to a typed frame."""
