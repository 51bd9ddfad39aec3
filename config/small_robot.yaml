# A robot at walking pace among people. docs/planners.md gives the evidence.
/**/conformal:
  ros__parameters:
    prediction_topics: [/people/predictions]

    # A planner that replans often gains little from a smaller alpha or a longer horizon, and is
    # blocked more. This leaves a look-ahead of 1.2 s for a table that is up to 0.4 s old.
    alpha: 0.3
    horizon: 1.6
    step: 0.4

    # People trackers often give no class, and the fallback for an unknown one is a car's.
    top_speed: {unknown: 6.0}
    calibration_file: ~/.ros/conformal/people.npz
