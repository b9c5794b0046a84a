joint_limits:
  base_yaw: &limits
    has_velocity_limits: true
    max_velocity: 1.5
    has_acceleration_limits: true
    max_acceleration: 8.0
    has_jerk_limits: true
    max_jerk: 150.0
  shoulder: *limits
  elbow: *limits
  wrist_pitch: *limits
  wrist_roll: *limits
