"""Conditional probability tables, and queries on them."""
