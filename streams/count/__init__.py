"""Counting: the events in memory, the scores that count in each response, and their sums."""
