"""Models of the average-reward problem."""
