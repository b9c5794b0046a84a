"""Small inputs that the scene tests share."""

from pathlib import Path

import trimesh

SCENE = (Path(__file__).parent / "format1.yaml").read_text()

# Joints come before their parents, and `tip` mimics a mimic.
ARM = """<?xml version="1.0"?>
<robot name="arm">
  <material name="blue"><color rgba="0 0 1 1"/></material>
  <link name="hand"><collision><geometry><sphere radius="0.02"/></geometry></collision></link>
  <link name="base">
    <visual>
      <origin xyz="0 0 0.05"/><geometry><cylinder radius="0.04" length="0.1"/></geometry><material name="blue"/>
    </visual>
    <collision><origin xyz="0 0 0.05"/><geometry><box size="0.1 0.1 0.1"/></geometry></collision>
  </link>
  <link name="upper"/><link name="fore"/><link name="left"/><link name="right"/><link name="tip"/>
  <joint name="wrist" type="fixed">
    <parent link="fore"/><child link="hand"/><origin xyz="0.2 0 0" rpy="0.3 -1.1 2"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper"/><origin xyz="0 0 0.1" rpy="0.1 0.2 0.3"/><axis xyz="0 0.6 0.8"/>
    <limit lower="-2" upper="2.5" velocity="1.5" effort="40"/>
  </joint>
  <joint name="elbow" type="continuous"><parent link="upper"/><child link="fore"/><origin xyz="0.3 0 0"/></joint>
  <joint name="left" type="prismatic">
    <parent link="hand"/><child link="left"/><axis xyz="0 1 0"/><limit lower="0" upper="0.04" velocity="1" effort="9"/>
  </joint>
  <joint name="right" type="prismatic">
    <parent link="hand"/><child link="right"/><axis xyz="0 1 0"/><mimic joint="left" multiplier="-1" offset="0.01"/>
  </joint>
  <joint name="tip" type="revolute">
    <parent link="right"/><child link="tip"/><axis xyz="0 0 -1"/><mimic joint="right" multiplier="3" offset="0.2"/>
  </joint>
</robot>
"""


def box(size=(0.1, 0.06, 0.04), at=(0, 0, 0)):
    return trimesh.creation.box(size).apply_translation(at)


def open_bin(wall=0.003):
    """0.2 x 0.2 x 0.1 m, of five slabs that overlap at the edges."""
    side = 0.1 - wall / 2
    walls = [box((wall, 0.2, 0.1), (s, 0, 0.05)) for s in (-side, side)]
    walls += [box((0.2, wall, 0.1), (0, s, 0.05)) for s in (-side, side)]
    return trimesh.util.concatenate([box((0.2, 0.2, wall), (0, 0, wall / 2)), *walls])
