<?xml version='1.0' encoding='utf-8'?>
<robot name="gantry"><link name="base" />
<link name="paddle"><visual><geometry><mesh filename="meshes/0/paddle.stl" /></geometry>
<material name="steel"><color rgba="1 1 1 1" /></material></visual></link>
<joint name="slide" type="prismatic"><parent link="base" /><child link="paddle" /><axis xyz="1 0 0" />
<limit lower="-1" upper="1" effort="10" velocity="1" /></joint></robot>