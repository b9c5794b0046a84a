<?xml version="1.0"?>
<!-- A parallel gripper that takes the pusher's place on arm.urdf, and uses its materials. It opens to 90 mm along y. -->
<robot name="gripper">
  <link name="hand">
    <inertial>
      <origin xyz="0 0 -0.03"/><mass value="0.3"/>
      <inertia ixx="0.0004" iyy="0.0004" izz="0.0004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.007"/><geometry><cylinder radius="0.024" length="0.014"/></geometry>
      <material name="cap"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.007"/><geometry><cylinder radius="0.024" length="0.014"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 -0.032"/><geometry><box size="0.036 0.112 0.036"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.032"/><geometry><box size="0.036 0.112 0.036"/></geometry>
    </collision>
  </link>
  <link name="left_finger">
    <inertial>
      <origin xyz="0 0 -0.045"/><mass value="0.03"/>
      <inertia ixx="0.00002" iyy="0.00002" izz="0.00002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0.005 -0.045"/><geometry><box size="0.022 0.01 0.09"/></geometry>
      <material name="rubber"/>
    </visual>
    <collision>
      <origin xyz="0 0.005 -0.045"/><geometry><box size="0.022 0.01 0.09"/></geometry>
    </collision>
  </link>
  <link name="right_finger">
    <inertial>
      <origin xyz="0 0 -0.045"/><mass value="0.03"/>
      <inertia ixx="0.00002" iyy="0.00002" izz="0.00002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.005 -0.045"/><geometry><box size="0.022 0.01 0.09"/></geometry>
      <material name="rubber"/>
    </visual>
    <collision>
      <origin xyz="0 -0.005 -0.045"/><geometry><box size="0.022 0.01 0.09"/></geometry>
    </collision>
  </link>

  <joint name="finger" type="prismatic">
    <parent link="hand"/><child link="left_finger"/><origin xyz="0 0 -0.05"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.045" effort="20" velocity="0.4"/>
  </joint>
  <joint name="finger_mimic" type="prismatic">
    <parent link="hand"/><child link="right_finger"/><origin xyz="0 0 -0.05"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.045" effort="20" velocity="0.4"/>
    <mimic joint="finger"/>
  </joint>
</robot>
