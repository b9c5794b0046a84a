# A trajectory controller through which an FR3 follows the twin, for franka_ros2 on Jazzy. Not run on hardware.
#   ros2 launch franka_bringup franka.launch.py robot_type:=fr3 load_gripper:=true robot_ip:=ADDRESS
#   ros2 run controller_manager spawner twin_controller --param-file franka_controller.yaml
twin_controller:
  ros__parameters:
    type: joint_trajectory_controller/JointTrajectoryController
    joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
    command_interfaces: [effort]
    state_interfaces: [position, velocity]
    # Without it, each of the twin's messages would start over from the measured joints, and the arm would judder.
    interpolate_from_desired_state: true
    gains:                        # the stiffness and damping that franka_fr3_moveit_config uses
      fr3_joint1: {p: 600.0, d: 30.0}
      fr3_joint2: {p: 600.0, d: 30.0}
      fr3_joint3: {p: 600.0, d: 30.0}
      fr3_joint4: {p: 600.0, d: 30.0}
      fr3_joint5: {p: 250.0, d: 10.0}
      fr3_joint6: {p: 150.0, d: 10.0}
      fr3_joint7: {p: 50.0, d: 5.0}
