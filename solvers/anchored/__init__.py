"""Native search and heuristic for the anchored critic."""
