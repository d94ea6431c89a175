"""Response distributions. Each is one `Definition`, and one line of the registry."""
