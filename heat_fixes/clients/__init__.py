"""How Heat talks to the services, and nothing of its resource types."""
