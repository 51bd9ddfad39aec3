"""`conformal-ros demo`: the real node, in its own process, against generated traffic."""
