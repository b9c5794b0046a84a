<?xml version='1.0' encoding='utf-8'?>
<robot name="gantry">
  <link name="base" />
  <link name="carriage" />
  <link name="paddle"><visual><geometry><box size="0.02 0.06 0.04" /></geometry></visual></link>
  <joint name="x" type="prismatic">
    <parent link="base" /><child link="carriage" /><axis xyz="1 0 0" /><limit lower="-1" upper="1" velocity="1" effort="9" />
  </joint>
  <joint name="y" type="prismatic">
    <parent link="carriage" /><child link="paddle" /><axis xyz="0 1 0" /><limit lower="-1" upper="1" velocity="1" effort="9" />
  </joint>
</robot>