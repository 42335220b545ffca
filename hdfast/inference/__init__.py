"""Questions that one conjugate law does not answer."""
