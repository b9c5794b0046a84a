format: 1
world_frame: world
ground: [0, 0, 1, 0]
cameras:
  front:
    image_topic: /front/image_raw
    info_topic: /front/camera_info
    pose: {position: [0.4, -0.6, 0.6], orientation: [-0.92388, 0, 0, 0.382683]}
    latency: 0.02
virtual_cameras:
  wrist: {parent_link: arm/hand, pose: {position: [0, 0, 0.05]}, size: [128, 96], fov: 1.6, rate: 15}
robots:
  arm:
    urdf: arm.urdf
    joint_states_topic: /joint_states
    pose: {position: [0, 0, 0], orientation: [0, 0, 0, 1]}
    tool_link: hand
    command_topic: /arm_controller/joint_trajectory
    joint_limits: limits.yaml
    gripper: {joint: left, action: /gripper/gripper_cmd, effort: 15}
objects:
  block:
    kind: rigid
    mesh: red block.obj
    color: [0.8, 0.2, 0.2]
    mass: 0.2
    friction: 0.3
    pose: {position: [0.4, 0, 0.02], orientation: [0, 0, 0, 1]}
