"""The rules: their catalogue, and alerts as episodes."""
