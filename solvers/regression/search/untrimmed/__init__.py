"""The exact search for problems that trim no rows."""
