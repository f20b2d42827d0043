"""The monitor itself: a journal, its replica in memory, and what can be read from that."""
