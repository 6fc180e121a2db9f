"""Fixed points of the average-reward operator."""
