"""Private. What to do to a program, what came of it, and the evaluator between the two."""
