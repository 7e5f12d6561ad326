"""What carecast writes for people: tables, plots and pages."""
