"""Private. The one loop: budgets, checks, minimising, logging and resuming."""
