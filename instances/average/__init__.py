"""Known average-reward MDPs: families, sampling and exact analysis."""
