"""Maps what ClawManager injects onto the files that Hermes reads."""
