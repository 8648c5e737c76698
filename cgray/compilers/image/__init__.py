"""Building a linked image in other ways than its project does."""
