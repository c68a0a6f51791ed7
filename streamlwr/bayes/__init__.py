"""Priors, distributions and the posterior at a query."""
