"""Which rows belong together, and which regime a query is in."""
