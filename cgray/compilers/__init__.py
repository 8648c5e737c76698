"""Recipes, which say what varies in a compilation, and the artifacts that they build. Private."""
