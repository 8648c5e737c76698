"""`gcc-v0`, whose state is a choice for each of GCC's options. Private."""
