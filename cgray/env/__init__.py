"""The Gymnasium environment: `LlvmEnv` has an `Episode`, which calls a `Session`. Private."""
