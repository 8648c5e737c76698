# The keys, with their defaults and help, are declared in search/store/keys.py, from which the
# schema is made. `cgray sweep --help` lists them.
defaults:
  - schema
  - algorithm: greedy
  - cluster: private
  - _self_
