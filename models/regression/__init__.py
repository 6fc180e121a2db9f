"""Models of the robust sparse regressions."""
