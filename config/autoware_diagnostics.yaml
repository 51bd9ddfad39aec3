# Makes Autoware stop comfortably when the plan check fails or falls silent. This is no parameter
# file. Copy it to autoware_launch's config/system/diagnostics/, and add two lines to
# autoware-main.yaml there:
#
#   files:
#     - { path: $(dirname)/autoware_diagnostics.yaml }
#   units:
#     - path: /autoware/modes/autonomous
#       list:
#         - { type: link, link: /conformal/plan_check }
#
# Do not link it under /autoware/planning or /autoware/perception. The comfortable stop depends on
# those, so the car would make an emergency stop.
units:
  - path: /conformal/plan_check
    type: diag
    node: conformal # in a namespace: robot1/conformal
    name: plan check
