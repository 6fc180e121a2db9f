"""Lower bounds on a policy's value, from a log."""
