"""The Gymnasium environments. Each has an `Episode`, and LLVM's calls a `Session`. Private."""
