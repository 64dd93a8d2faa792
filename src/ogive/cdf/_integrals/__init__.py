"""The integrals behind the loss, for one batch of components and outcomes."""
