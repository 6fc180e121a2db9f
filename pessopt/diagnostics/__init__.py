"""How far an MDP or a log meets the assumptions of the theory."""
