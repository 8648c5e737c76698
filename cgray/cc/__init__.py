"""Private. A user's own build: its compile commands, and `cgray-cc`, which applies recipes in it.

`cgray-cc` runs once for each file of a build, so nothing here may import Ray, Hydra or pandas.
"""
