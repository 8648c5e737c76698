"""Private. Recipes: what may vary in a compilation, and what each one builds."""
