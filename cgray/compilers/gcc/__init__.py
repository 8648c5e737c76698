"""An installed GCC as a `Compiler`: its flags and parameters, for a unit or one function."""
