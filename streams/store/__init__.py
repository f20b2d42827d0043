"""The stored state: a head, a journal of events and an archive, in memory or on Redis."""
