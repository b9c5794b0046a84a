"""Sticks with the joint names, ranges and speeds of an FR3 and a UR5, whose own descriptions are not at hand."""


def _link(name, has_shape=True):
    shape = '<visual><geometry><box size="0.02 0.02 0.04"/></geometry></visual>' if has_shape else ""
    return f'<link name="{name}">{shape}</link>'


def _joint(name, kind, parent, child, lower=0, upper=0, velocity=0, axis="0 1 0"):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/><origin xyz="0 0 0.1"/>'
        f'<axis xyz="{axis}"/><limit lower="{lower}" upper="{upper}" velocity="{velocity}" effort="50"/></joint>'
    )


def _arm(root, joints, flange, rest=""):
    links = [root, *(f"link{number}" for number in range(1, len(joints))), flange]
    parts = [_link(root, has_shape=False), *map(_link, links[1:])]
    parts += [_joint(name, "revolute", *links[at : at + 2], *joints[name]) for at, name in enumerate(joints)]
    return f'<robot name="arm">{"".join(parts)}{rest}</robot>'


_FR3_JOINTS = [
    *((-2.74, 2.74, 2.62), (-1.78, 1.78, 2.62), (-2.9, 2.9, 2.62), (-3.04, -0.15, 2.62)),
    *((-2.8, 2.8, 5.26), (0.54, 4.51, 4.18), (-3.01, 3.01, 5.26)),
]
_FR3_HAND = (
    _link("fr3_hand_tcp", has_shape=False)
    + _joint("fr3_hand_tcp_joint", "fixed", "fr3_hand", "fr3_hand_tcp")
    + _link("fr3_leftfinger")
    + _joint("fr3_finger_joint1", "prismatic", "fr3_hand", "fr3_leftfinger", 0, 0.04, 0.2)
)
_UR_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")

FR3 = _arm("base", {f"fr3_joint{at + 1}": limits for at, limits in enumerate(_FR3_JOINTS)}, "fr3_hand", _FR3_HAND)
UR5 = _arm("world", {f"{name}_joint": (-3.14, 3.14, 3.14) for name in _UR_JOINTS}, "tool0")
