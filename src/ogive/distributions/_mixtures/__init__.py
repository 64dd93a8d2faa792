"""Batches that join several families, and mixtures with their quantiles and CRPS."""
