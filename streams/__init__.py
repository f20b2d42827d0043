"""The monitor: from score events to figures and alerts."""
