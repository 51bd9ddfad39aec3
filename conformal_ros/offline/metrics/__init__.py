"""How the published regions did, from running sums to a verdict."""
