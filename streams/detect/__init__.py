"""Detection: the rules that take the humans' reads one by one, in the order in which they were made."""
