# The stand-in rig's arm and a rope of 24 cm. The rope's centre line is the goal.
format: 1
virtual_cameras:
  wrist:  # beside the flange, which would otherwise hide the table behind the rod
    parent_link: arm/pusher
    pose: {position: [0.1, 0, 0], orientation: [0.6943, 0.6943, -0.1337, -0.1337]}
    size: [96, 96]
    fov: 1.9
    rate: 10
  top:
    pose: {position: [0.8, 0, 0.5], orientation: [0.6658, 0.6658, -0.2381, -0.2381]}
    size: [96, 96]
    fov: 0.88
    rate: 10
robots:
  arm:
    urdf: ../../sample/arm.urdf
    joint_states_topic: /joint_states
    pose: {position: [0, 0, 0]}
    tool_link: tip
    friction: 0.4
    joint_limits: joint_limits.yaml
    start_joints: {shoulder: -1.3366, elbow: 2.1905, wrist_pitch: -0.8539}
objects:
  rope:
    kind: rope
    polyline: [[0.37, -0.12, 0.009], [0.37, 0.12, 0.009]]
    radius: 0.009
    color: [0.85, 0.3, 0.1]
    bend_stiffness: 0.00002  # limp, so that it keeps the bends that it starts with
