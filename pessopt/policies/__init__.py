"""Policies and their saved form."""
