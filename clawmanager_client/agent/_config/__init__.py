"""What ClawManager injects, applying it, and starting and stopping the runtime."""
