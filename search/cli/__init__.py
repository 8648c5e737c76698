"""Private. The `cgray` command and the Hydra entry point."""
