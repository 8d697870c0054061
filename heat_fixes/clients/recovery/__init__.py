"""Finds out what a request did after its reply was lost.

The session does not simply retry a request that is unsafe to repeat. These
modules look for the request's effect instead. If they find it, they give
Heat's client a made-up reply, and if not, they send the request again.

* ``resend.py`` has the rule for when to look and when to send again.
* ``creates.py`` handles the creates of the types that keep a journal, which is
  a stored list of their create requests (``journal.py``).
* ``proof.py`` judges whether an object was made by a lost request.
* ``keystone.py`` handles the trusts, projects and users that Heat makes.
* ``server_actions.py`` handles changes to a server, such as a resize.
* ``other_creates.py`` handles all other unsafe requests.
"""
