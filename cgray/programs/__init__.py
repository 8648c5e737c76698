"""Private. Programs to optimise: where they come from, and how their behaviour is checked."""
