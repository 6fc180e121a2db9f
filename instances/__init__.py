"""MDPs, generators, attacks and exact evaluation."""
