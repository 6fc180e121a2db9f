"""Average-reward offline RL."""
