"""Places besides ClawManager's library that skills come from. Loaded only when one is set up."""
