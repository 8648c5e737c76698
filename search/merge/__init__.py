"""Joining runs into one. Private."""
