# The stand-in rig's arm and a T-block of 140 mm. The block's pose is the goal.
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
  tblock:
    kind: rigid
    mesh: ../../sample/tblock.obj
    color: [0.11, 0.4, 0.81]
    mass: 0.16
    friction: 0.4
    pose: {position: [0.37, 0, 0.0175]}
