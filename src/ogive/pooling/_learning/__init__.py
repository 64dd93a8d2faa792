"""From the members' track record to the weights of a linear pool."""
