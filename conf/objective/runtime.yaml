# Seconds that the program takes to run, against clang -O3.
name: runtime
