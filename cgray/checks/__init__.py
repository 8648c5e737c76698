"""Private. Whether a built candidate means the same as the reference."""
