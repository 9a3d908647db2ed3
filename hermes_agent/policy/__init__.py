"""What Hermes will really do with its files: whom each bot answers, and which plugins load."""
