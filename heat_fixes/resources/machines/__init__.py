"""The state machines that the volume, attachment and server types share."""
