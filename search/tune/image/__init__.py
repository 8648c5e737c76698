"""`cgray tune build=... image=...`: shrinking a linked image as a whole."""
