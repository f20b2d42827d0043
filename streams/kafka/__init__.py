"""The batch loop that both workers run, topics, publishing and dead letters."""
