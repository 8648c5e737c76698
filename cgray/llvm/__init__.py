"""Private. The only code that calls LLVM's libraries."""
