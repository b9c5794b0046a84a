# Every parameter, at its default. All can be changed while the twin runs.
#   realissim run scene.yaml --ros-args --params-file config/twin.yaml
/**/simulator:
  ros__parameters:
    rate: 30.0
    use_sim_time: false

/**/estimator:
  ros__parameters:
    visual_forces: true
    physics: true
