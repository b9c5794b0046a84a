# A trajectory controller through which a UR5 or UR5e follows the twin, for ur_robot_driver on Jazzy. Not run on
# hardware. It takes the place of the driver's own, which lacks interpolate_from_desired_state:
#   ros2 launch ur_robot_driver ur_control.launch.py ur_type:=ur5e robot_ip:=ADDRESS activate_joint_controller:=false
#   ros2 run controller_manager spawner twin_controller --param-file ur5_controller.yaml
twin_controller:
  ros__parameters:
    type: joint_trajectory_controller/JointTrajectoryController
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    # Without it, each of the twin's messages would start over from the measured joints, and the arm would judder.
    interpolate_from_desired_state: true
    speed_scaling:                # the pendant's slider and the safeguards' stops
      state_interface: speed_scaling/speed_scaling_factor
    constraints:                  # rad; it holds still beyond this error, also when the twin is not there to stop it
      shoulder_pan_joint: {trajectory: 0.2}
      shoulder_lift_joint: {trajectory: 0.2}
      elbow_joint: {trajectory: 0.2}
      wrist_1_joint: {trajectory: 0.2}
      wrist_2_joint: {trajectory: 0.2}
      wrist_3_joint: {trajectory: 0.2}
