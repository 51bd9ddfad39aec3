"""Generated traffic, for the network's prior, the demo, the tests and the benchmarks.

A `Motion` says where agents truly are. A `Tracker` observes it, and a `Predictor` gives the
observations their paths, which makes a `Scene`. Points and vectors are complex numbers, x + iy.
"""
