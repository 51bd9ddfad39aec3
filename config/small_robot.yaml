/**/conformal:
  ros__parameters:
    prediction_topics: [/people/predictions]
