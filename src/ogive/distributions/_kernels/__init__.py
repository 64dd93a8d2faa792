"""Formulas and compiled loops on plain arrays, which the families share."""
