"""The `Distribution` base class, and the integrals that stand in for missing formulas."""
