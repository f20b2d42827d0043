"""Statistics: columns in, columns out."""
