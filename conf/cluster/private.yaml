# A cluster of this run's own, on loopback.
address: null  # HOST:PORT of an existing Ray cluster's head, to use that instead.
workers_per_coordinator: 16
