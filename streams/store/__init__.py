"""Where the monitor keeps its state: one interface, in memory or on Redis."""
