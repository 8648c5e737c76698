"""Private. Learning an image from its build, and applying a recipe when it is linked.

Each compilation only leaves a record. The link then finds the record of each of its objects, so
the search and a later build see the same `Image`, and build it with the same code.
"""
