"""Back ends. Each answers a problem with a claim, and `certify` turns that into a result."""
