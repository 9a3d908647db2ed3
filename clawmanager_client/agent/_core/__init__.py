"""What every part of the engine shares: loops, events, the connection and the fault log."""
