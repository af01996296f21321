"""From settings, maps and simulations to a data set."""
