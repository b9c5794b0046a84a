# The stand-in rig's arm and a rope of 24 cm. The rope's centre line is the goal.
format: 1
virtual_cameras:
  wrist:
    parent_link: arm/pusher
    pose: {position: [-0.075, 0, 0.02], orientation: [0.698, -0.698, 0.1131, -0.1131]}
    size: [96, 96]
    fov: 1.9
    rate: 10
  top:
    pose: {position: [0.72, 0, 0.5], orientation: [0.6761, 0.6761, -0.2071, -0.2071]}
    size: [96, 96]
    fov: 0.9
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
