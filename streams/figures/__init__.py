"""Figures from sums: columns in, columns out."""
