"""What the alerts come to, in words: their likely causes, and the verdict."""
