# A UR5 or UR5e, seen by two RealSense cameras. Copy it, and check it with `realissim doctor`.
# The names are those of ur_robot_driver and realsense2_camera; franka_realsense.yaml shows how to start the cameras.
format: 1
world_frame: world                # the root of the robot's URDF and of its TF tree
ground: [0, 0, 1, 0]              # the table top, on which the robot stands

# These take their poses from TF. Or give each a `pose`, as `realissim extrinsics` measures it.
cameras:
  left:
    image_topic: /camera/left/color/image_raw
    info_topic: /camera/left/color/camera_info
    depth_topic: /camera/left/aligned_depth_to_color/image_raw
  right:
    image_topic: /camera/right/color/image_raw
    info_topic: /camera/right/color/camera_info
    depth_topic: /camera/right/aligned_depth_to_color/image_raw

robots:
  ur:                             # with no `urdf`, it is read from /robot_description
    joint_states_topic: /joint_states
    # The bare flange. Put your pusher or gripper into the URDF and name its tip, or the twin will drive it into things.
    tool_link: tool0
    command_topic: /twin_controller/joint_trajectory      # of ur5_controller.yaml; used only in mode lead
    joint_limits: ur5_joint_limits.yaml
    start_joints: {shoulder_lift_joint: -1.571, elbow_joint: 1.571, wrist_1_joint: -1.571, wrist_2_joint: -1.571}

objects:
  block: {mesh: block.obj, color: [0.8, 0.1, 0.1], mass: 0.06}    # with no `pose`, it is found in the images
