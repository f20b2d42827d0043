"""Opening the state of an earlier release."""
