"""Pairing, tallies, windows and rules, with no I/O and no clock."""
