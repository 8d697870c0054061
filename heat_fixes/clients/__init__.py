"""How Heat talks to the services, and nothing of its resource types.

backend, cinder, nova, microversions
    The ``cloud_backend`` and its client plugins.
session, exchange, replies, retry, outages, services, batches
    The HTTP policy.
resend, answers, creates, journal, identity
    Changes whose outcome is unknown.
renewal, trusts
    Tokens.
cloud, volumes
    The reads and requests that the resource types make.
operation
    What the thread is doing, for all of these.
"""
