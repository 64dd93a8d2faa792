"""Which components to keep: screening, pruning and cross-validation."""
