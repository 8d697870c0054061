"""Real images and a real Debian package. Needs root, buildah and mirrors."""
