"""Private. Clang, the linker and built programs, as subprocesses."""
