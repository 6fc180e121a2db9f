"""The exact critic, whose centres are themselves optima."""
