"""Commands: closing an administration, and erasing a person."""
