"""The installed Hermes and its processes: the gateway, and in Lite the dashboard."""
