"""The HTTP policy: timeouts, retries, outages and unreadable replies."""
