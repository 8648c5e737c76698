"""Recipes, the space of choices, and the compilers that build artifacts from them. Private."""
