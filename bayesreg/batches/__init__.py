"""Many fits at once, here or on a cluster."""
