"""The exact search for problems that trim rows."""
