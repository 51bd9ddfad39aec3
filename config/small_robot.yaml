# A robot at walking pace among people. docs/planners.md shows how to plan with it.
/**/conformal:
  ros__parameters:
    prediction_topics: [/people/predictions]

    # For a planner that uses `risk` and looks 2.4 s ahead, with a table that is up to 0.5 s old.
    horizon: 3.0

    # People trackers often give no class, and the fallback for an unknown one is a car's.
    top_speed: {unknown: 6.0}
    calibration_file: ~/.ros/conformal/people.npz
