"""Private. The reasons why a unit must stay with its project's compiler.

Clang gets a unit only if all that is in it is known to mean the same there, or can be shown not to
touch the unit. `objections.py` asks each of the other modules.
"""
