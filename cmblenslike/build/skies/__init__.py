"""A build's skies, simulated or read from files, and the instrument that observes them."""
