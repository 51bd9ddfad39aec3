"""`conformal-ros tune`: a search for tighter settings, guided by a Gaussian process."""
