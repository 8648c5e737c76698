"""What a learner sees of a module: `probes` read it, and other files declare spaces. Private."""
