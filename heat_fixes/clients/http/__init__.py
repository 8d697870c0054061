"""The HTTP policy: timeouts, retries, outages and unreadable replies.

Heat's clients send their requests through the keystoneauth session of the
request context. A request takes this path:

1. ``session.py`` describes it as a ``Request`` (``request.py``), which says
   whether it is safe to repeat. One that is not goes through ``../recovery``.
2. ``retry_loop.py`` sends it. ``deadlines.py`` ends a reply that is too slow.
3. ``classify.py`` says what the reply, or the connection error, means.
4. ``retry.py`` says whether to try again, and ``outages.py`` keeps the threads
   that wait for the same endpoint from all trying at once.

``synthetic.py`` builds the replies that the session makes up, ``batching.py``
answers many requests for volumes from one list, and ``services.py`` resolves
the aliases of service types.

A "gateway" here is any proxy or load balancer in front of a service. A reply
is "unreadable" if it should be the service's JSON and is not, as with a
gateway's HTML 404. During a delete, ``retry_loop.py`` replaces replies that
stay unreadable with a made-up 404. It does so only for a request that is safe
to repeat. Any other raises OutcomeUnknown at its first unreadable reply.
"""
