"""The parts of `scale: network`: its features, layers, loss and training."""
