"""Programs that keep the project in order. They are not installed."""
