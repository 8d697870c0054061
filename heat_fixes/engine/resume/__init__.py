"""The guard of the ``resume`` feature, and its parts.

resume.py
    The guard. It hooks the other modules into Heat.
saved_context.py
    Stores the caller of each traversal, encrypted.
takeover.py
    Starts a dead engine's work again, when the watchdog asks for that.
continuation.py
    Says how each resource goes on with its interrupted action.
fencing.py
    Stops a worker that was only paused, and whose work has been taken over.
"""
