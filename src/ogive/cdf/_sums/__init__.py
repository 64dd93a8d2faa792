"""The integrals summed over all rows, whole or a column at a time, as a quadratic loss."""
