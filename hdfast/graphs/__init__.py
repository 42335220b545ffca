"""Chordal graphs, DAGs and their families. No numbers."""
