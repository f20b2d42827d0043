"""Seeded, simulated data with planted faults."""
