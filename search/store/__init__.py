"""Private. The run folder: its schema, and writing it so that it always opens whole."""
