"""The mock's routes, and what happens to a request on its way to them."""
