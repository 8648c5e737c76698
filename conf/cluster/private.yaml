# A cluster of this run's own, on loopback.
address: null
