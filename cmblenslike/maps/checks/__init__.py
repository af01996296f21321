"""Whether maps are as their instrument and their model of the sky state."""
