"""Private. What an environment can observe, one file a family."""
