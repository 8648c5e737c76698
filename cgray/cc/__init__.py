"""Private. `cgray-cc`, which applies recipes in a user's own build, and the rules that it keeps.

`cgray-cc` runs once for each file of a build, so nothing here may import Ray, Hydra or pandas.
"""
