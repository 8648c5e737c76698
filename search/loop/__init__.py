"""Private. One search: its budget, checks, races and minimising."""
