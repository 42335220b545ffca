"""Conjugate laws."""
