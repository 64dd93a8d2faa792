"""The families, and those that shift, censor or round another distribution."""
