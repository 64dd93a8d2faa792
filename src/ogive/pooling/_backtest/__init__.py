"""Replay past rounds, and compare the pool with simpler ensembles."""
