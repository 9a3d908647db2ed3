"""A Team's server and leader, on a real Redis."""
