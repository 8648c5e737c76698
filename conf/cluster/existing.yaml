# The cluster that RAY_ADDRESS names, or that `ray start` joined on this machine.
address: auto
