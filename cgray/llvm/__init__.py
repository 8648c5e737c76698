"""Loads libLLVM, and runs its passes on modules. No other folder loads the library. Private."""
