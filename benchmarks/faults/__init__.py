"""The fault run: simulated events through two monitors and a scorer, while everything around them breaks."""
