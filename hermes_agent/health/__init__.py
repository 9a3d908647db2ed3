"""What Hermes adds to `health` and to `doctor`."""
