"""Frozen, validated problems that can score and check a point."""
