"""Running two builds' functions side by side in an emulator, on generated inputs.

Python reads the files, and describes them in `tables`. The engine in `native/` makes the inputs and
runs them, as a hook in Python for each instruction would be a hundred times slower.
"""
