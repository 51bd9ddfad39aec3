"""A simulated robot among people, driven by the real Nav2: for the demo, tests and benchmark."""
