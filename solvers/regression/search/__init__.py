"""Native search and heuristic for SRLE2."""
