"""What is served or shown in a browser."""
