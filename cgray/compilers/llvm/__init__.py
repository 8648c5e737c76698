"""LLVM as a `Compiler`: passes in this process, and code generation by clang."""
