"""What the mock's ClawManager knows, and its rules. No routes are here."""
