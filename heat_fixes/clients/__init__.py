"""How Heat talks to the services: the backend, its session, its tokens."""
