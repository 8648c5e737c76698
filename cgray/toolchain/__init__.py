"""Finds and runs compilers, linkers and built programs, and parses command lines. Private."""
