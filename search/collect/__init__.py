"""`cgray collect`: episodes played on the workers, and written as transitions. Private."""
