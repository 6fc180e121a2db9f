"""Models of the pessimistic critics."""
