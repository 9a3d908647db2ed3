"""What the agent costs. Run it with `./dev bench`."""
