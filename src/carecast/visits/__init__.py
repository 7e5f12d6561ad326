"""A visit log: its rules, how exports fold into it, and the hourly series that follow from it."""
