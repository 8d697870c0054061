"""Load balancers and the objects under them."""
