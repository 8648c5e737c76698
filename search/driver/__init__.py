"""Private. Many searches: their settings, scheduling and coordinators."""
