"""Private. A run on a user's own code: its units, their budgets, its check and what is shipped."""
