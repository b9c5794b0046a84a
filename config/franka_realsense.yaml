# A Franka FR3 with its hand, seen by three RealSense cameras. Copy it, and check it with `realissim doctor`.
# The topics are those of franka_ros2 and realsense2_camera. Start each camera with a name of its own:
#   ros2 launch realsense2_camera rs_launch.py camera_name:=front serial_no:=_123456789012 align_depth.enable:=true \
#       rgb_camera.color_profile:=640x480x30 depth_module.depth_profile:=640x480x30
format: 1
world_frame: base                 # the root of the robot's URDF and of its TF tree
ground: [0, 0, 1, 0]              # the table top, on which the robot stands

# These take their poses from TF. Or give each a `pose`, as `realissim extrinsics` measures it.
cameras:
  front:
    image_topic: /camera/front/color/image_raw
    info_topic: /camera/front/color/camera_info
    depth_topic: /camera/front/aligned_depth_to_color/image_raw
  left:
    image_topic: /camera/left/color/image_raw
    info_topic: /camera/left/color/camera_info
    depth_topic: /camera/left/aligned_depth_to_color/image_raw
  right:
    image_topic: /camera/right/color/image_raw
    info_topic: /camera/right/color/camera_info
    depth_topic: /camera/right/aligned_depth_to_color/image_raw

virtual_cameras:
  wrist:                          # beside the hand, looking along the fingers
    parent_link: franka/fr3_hand
    pose: {position: [0.06, 0, 0.03], orientation: [0, 0, 0.7071068, 0.7071068]}
    size: [128, 128]
    fov: 1.6
    rate: 30

robots:
  franka:                         # with no `urdf`, it is read from /robot_description
    # From the drivers themselves: /joint_states repeats them at 30 Hz, under new stamps even if they have stopped.
    joint_states_topic: [/franka/joint_states, /franka_gripper/joint_states]
    tool_link: fr3_hand_tcp
    command_topic: /twin_controller/joint_trajectory      # of franka_controller.yaml; used only in mode lead
    joint_limits: franka_joint_limits.yaml
    gripper: {joint: fr3_finger_joint1, action: /franka_gripper/gripper_action, effort: 20}
    start_joints: {fr3_joint2: -0.785, fr3_joint4: -2.356, fr3_joint6: 1.571, fr3_joint7: 0.785}    # offline

objects:
  block: {mesh: block.obj, color: [0.8, 0.1, 0.1], mass: 0.06}    # with no `pose`, it is found in the images
