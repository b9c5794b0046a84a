<?xml version="1.0"?>
<!-- The rig's five-joint arm. With all joints at zero it reaches along +x and the pusher hangs down. -->
<robot name="arm">
  <material name="shell"><color rgba="0.88 0.89 0.9 1"/></material>
  <material name="cap"><color rgba="0.3 0.34 0.4 1"/></material>
  <material name="rubber"><color rgba="0.1 0.1 0.11 1"/></material>

  <link name="base">
    <inertial>
      <origin xyz="0 0 0.05"/><mass value="2"/>
      <inertia ixx="0.004" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.008"/><geometry><box size="0.14 0.14 0.016"/></geometry>
      <material name="cap"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.008"/><geometry><box size="0.14 0.14 0.016"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0.068"/><geometry><cylinder radius="0.05" length="0.104"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.068"/><geometry><cylinder radius="0.05" length="0.104"/></geometry>
    </collision>
  </link>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.05"/><mass value="1"/>
      <inertia ixx="0.002" iyy="0.002" izz="0.002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.04"/><geometry><cylinder radius="0.042" length="0.08"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.04"/><geometry><cylinder radius="0.042" length="0.08"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0.08" rpy="1.5707963268 0 0"/><geometry><cylinder radius="0.044" length="0.1"/></geometry>
      <material name="cap"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.08" rpy="1.5707963268 0 0"/><geometry><cylinder radius="0.044" length="0.1"/></geometry>
    </collision>
  </link>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.15 0 0"/><mass value="0.8"/>
      <inertia ixx="0.006" iyy="0.006" izz="0.006" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.15 0 0"/><geometry><box size="0.3 0.056 0.046"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0.15 0 0"/><geometry><box size="0.3 0.056 0.046"/></geometry>
    </collision>
    <visual>
      <origin xyz="0.3 0 0" rpy="1.5707963268 0 0"/><geometry><cylinder radius="0.036" length="0.072"/></geometry>
      <material name="cap"/>
    </visual>
    <collision>
      <origin xyz="0.3 0 0" rpy="1.5707963268 0 0"/><geometry><cylinder radius="0.036" length="0.072"/></geometry>
    </collision>
  </link>
  <link name="forearm">
    <inertial>
      <origin xyz="0.15 0 0"/><mass value="0.5"/>
      <inertia ixx="0.004" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.15 0 0"/><geometry><box size="0.3 0.042 0.036"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0.15 0 0"/><geometry><box size="0.3 0.042 0.036"/></geometry>
    </collision>
    <visual>
      <origin xyz="0.3 0 0" rpy="1.5707963268 0 0"/><geometry><cylinder radius="0.028" length="0.056"/></geometry>
      <material name="cap"/>
    </visual>
    <collision>
      <origin xyz="0.3 0 0" rpy="1.5707963268 0 0"/><geometry><cylinder radius="0.028" length="0.056"/></geometry>
    </collision>
  </link>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 -0.03"/><mass value="0.2"/>
      <inertia ixx="0.0002" iyy="0.0002" izz="0.0002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.03"/><geometry><cylinder radius="0.021" length="0.06"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.03"/><geometry><cylinder radius="0.021" length="0.06"/></geometry>
    </collision>
  </link>
  <link name="pusher">
    <inertial>
      <origin xyz="0 0 -0.04"/><mass value="0.1"/>
      <inertia ixx="0.0002" iyy="0.0002" izz="0.0002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.007"/><geometry><cylinder radius="0.024" length="0.014"/></geometry>
      <material name="cap"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.007"/><geometry><cylinder radius="0.024" length="0.014"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 -0.073"/><geometry><cylinder radius="0.008" length="0.118"/></geometry>
      <material name="rubber"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.073"/><geometry><cylinder radius="0.008" length="0.118"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 -0.132"/><geometry><sphere radius="0.008"/></geometry>
      <material name="rubber"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.132"/><geometry><sphere radius="0.008"/></geometry>
    </collision>
  </link>
  <link name="tip"/>

  <joint name="base_yaw" type="revolute">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.12"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="80" velocity="6"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.08"/><axis xyz="0 1 0"/>
    <limit lower="-2.2" upper="0.4" effort="80" velocity="6"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0.3 0 0"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="2.7" effort="50" velocity="6"/>
  </joint>
  <joint name="wrist_pitch" type="revolute">
    <parent link="forearm"/><child link="wrist"/><origin xyz="0.3 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="20" velocity="6"/>
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/><child link="pusher"/><origin xyz="0 0 -0.06"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="10" velocity="6"/>
  </joint>
  <joint name="tip_mount" type="fixed">
    <parent link="pusher"/><child link="tip"/><origin xyz="0 0 -0.14"/>
  </joint>
</robot>
