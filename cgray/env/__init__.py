"""Private. The Gymnasium environment, and the backend beneath it."""
