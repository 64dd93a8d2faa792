"""The stages of a fit. Each learns from the out-of-fold predictions of those before it."""
