"""`SimulatedRobot.step` and `InverseKinematics.step` without obstacles, a thread a world. Tests hold them equal."""

from typing import Any

import warp as wp

from realissim.control import ik, motion

wp.set_module_options({"enable_backward": False, "max_unroll": 0})

MOST_JOINTS = 8
FIXED, TURNS, SLIDES = 0, 1, 2
real: Any = wp.float64
Joints: Any = wp.types.vector(MOST_JOINTS, real)
Rows: Any = wp.types.matrix((3, MOST_JOINTS), real)

ZERO, ONE, TWO, TINY = (wp.constant(real(value)) for value in (0.0, 1.0, 2.0, 1e-12))
BRAKING, BENDING, REST = (wp.constant(real(value)) for value in (motion.BRAKING, motion.BENDING, motion.REST))
LONGEST_SHIFT, LONGEST_TURN = wp.constant(real(ik.LONGEST_SHIFT)), wp.constant(real(ik.LONGEST_TURN))
SHIFT_DAMPING, TURN_DAMPING = wp.constant(wp.vec2d(*ik.SHIFT_DAMPING)), wp.constant(wp.vec2d(*ik.TURN_DAMPING))
AT_LIMIT = wp.constant(real(1e-6))  # rad or m
DESCENT = wp.constant(real(0.002))  # m by which a tool's goal is lower than it, when it is coming down


@wp.struct
class Link:
    origin: wp.transformd
    axis: wp.vec3d
    multiplier: real
    offset: real
    parent: int
    kind: int
    column: int  # in the robot's joint vector
    arm_joint: int  # which of the arm's joints moves the tool through this link's; -1 for none


@wp.struct
class Arm:
    links: wp.array[Link]
    columns: wp.array[int]
    tool: int
    up: wp.vec3d
    lower: Joints
    upper: Joints
    velocity: Joints
    acceleration: Joints
    unit: Joints


@wp.func
def place(arm: Arm, positions: wp.array[real], change: Joints, X_WL: wp.array[wp.transformd]) -> wp.transformd:
    """Poses the links for the positions plus a change of the arm's joints, and returns the tool's pose."""
    X_WL[0] = arm.links[0].origin
    for index in range(1, arm.links.shape[0]):
        link = arm.links[index]
        pose = X_WL[link.parent] * link.origin
        if link.kind != FIXED:
            value = positions[link.column]
            for joint in range(arm.columns.shape[0]):
                if arm.columns[joint] == link.column:
                    value += change[joint]
            value = link.multiplier * value + link.offset
            if link.kind == SLIDES:
                pose = pose * wp.transformd(link.axis * value, wp.quatd(ZERO, ZERO, ZERO, ONE))
            else:
                pose = pose * wp.transformd(wp.vec3d(), wp.quat_from_axis_angle(link.axis, value))
        X_WL[index] = pose
    return X_WL[arm.tool]


@wp.func
def inverse(rows: Rows, floor: real) -> wp.mat33d:
    """Of rows rows^T with its eigenvalues raised to `floor`. Directions that the rows lack are left out."""
    axes, strengths = wp.eig3(rows * wp.transpose(rows))
    gains = wp.vec3d()
    for index in range(3):
        if strengths[index] > TINY:
            gains[index] = ONE / wp.max(strengths[index], floor)
    return axes * wp.diag(gains) * wp.transpose(axes)


@wp.func
def towards(arm: Arm, X_WL: wp.array[wp.transformd], goal: wp.transformd) -> Joints:
    tool = X_WL[arm.tool]
    shift = goal.p - tool.p
    q = goal.q * wp.quat_inverse(tool.q)
    turn = wp.vec3d(q[0], q[1], q[2]) * wp.sign(q[3])
    turn *= TWO * wp.atan2(wp.length(turn), wp.abs(q[3])) / (wp.length(turn) + TINY * TINY)
    excess = wp.max(wp.length(shift) / LONGEST_SHIFT, ONE)
    shift /= excess
    turn /= excess
    turn /= wp.max(wp.length(turn) / LONGEST_TURN, ONE)
    shifts, turns = Rows(), Rows()
    for index in range(1, arm.links.shape[0]):
        link = arm.links[index]
        if link.arm_joint >= 0:
            pose = X_WL[index]
            angular = wp.quat_rotate(pose.q, link.axis) * (link.multiplier * arm.unit[link.arm_joint])
            linear = wp.cross(angular, tool.p - pose.p)
            if link.kind == SLIDES:
                linear = angular
                angular = wp.vec3d()
            for row in range(3):
                shifts[row, link.arm_joint] = shifts[row, link.arm_joint] + linear[row]
                turns[row, link.arm_joint] = turns[row, link.arm_joint] + angular[row]
    step = wp.transpose(shifts) * (inverse(shifts, SHIFT_DAMPING[0] + SHIFT_DAMPING[1] * wp.length(shift)) * shift)
    left = turn - turns * step
    reachable = ONE - wp.length(shift - shifts * step) / (wp.length(shift) + real(1e-4))
    free = turns - (turns * wp.transpose(shifts)) * inverse(shifts, ZERO) * shifts
    turning = wp.transpose(free) * (inverse(free, TURN_DAMPING[0] + TURN_DAMPING[1] * wp.length(left)) * left)
    return wp.cw_mul(step + wp.clamp(real(10.0) * reachable, real(0.05), ONE) * turning, arm.unit)


@wp.func
def within(vector: Joints, least: Joints, most: Joints) -> Joints:
    share = real(1.0)
    for joint in range(MOST_JOINTS):
        allowed = wp.where(vector[joint] < ZERO, -least[joint], most[joint])
        if wp.abs(vector[joint]) > allowed + TINY:
            share = wp.min(share, allowed / wp.abs(vector[joint]))
    return wp.min(wp.max(vector * share, least), most)


@wp.func
def longest(arm: Arm, distances: Joints, dt: real) -> Joints:
    """The steps from which the joints still stop within these distances."""
    steps = Joints()
    for joint in range(arm.columns.shape[0]):
        braking, distance = BRAKING * arm.acceleration[joint], wp.max(distances[joint], ZERO)
        half = braking * dt / TWO
        speed = wp.min(wp.sqrt(half * half + TWO * braking * distance) - half, arm.velocity[joint])
        steps[joint] = wp.min(speed * dt, distance)
    return steps


@wp.kernel
def steer(
    arm: Arm,
    duration: wp.array[real],
    positions: wp.array2d[real],
    velocities: wp.array2d[real],
    joint_goals: wp.array2d[real],
    tool_goals: wp.array[wp.transformd],
    link_poses: wp.array2d[wp.transformd],
    doubtful: wp.array[wp.uint8],
) -> None:
    world = wp.tid()
    own, X_WL = positions[world], link_poses[world]
    dt = duration[0]
    goal = tool_goals[world]
    now, coasting, error, bend = Joints(), Joints(), Joints(), Joints()
    doubt = wp.uint8(0)
    for joint in range(arm.columns.shape[0]):
        column = arm.columns[joint]
        now[joint] = own[column]
        coasting[joint] = velocities[world, column] * dt
        if wp.isfinite(joint_goals[world, column]):
            least, most = wp.min(arm.lower[joint], own[column]), wp.max(arm.upper[joint], own[column])
            error[joint] = wp.clamp(joint_goals[world, column], least, most) - own[column]
        if own[column] <= arm.lower[joint] + AT_LIMIT or own[column] >= arm.upper[joint] - AT_LIMIT:
            doubt = wp.uint8(1)
    tool = place(arm, own, Joints(), X_WL)
    if wp.isfinite(goal[0]):
        error = towards(arm, X_WL, wp.transformd(goal.p, wp.normalize(goal.q)))
        before = place(arm, own, -coasting, X_WL)
        place(arm, own, coasting, X_WL)
        bend = towards(arm, X_WL, wp.transformd(TWO * tool.p - before.p, tool.q * wp.quat_inverse(before.q) * tool.q))
    else:
        goal = place(arm, own, error, X_WL)
    if wp.dot(tool.p - goal.p, arm.up) > DESCENT:
        doubt = wp.uint8(1)
    backwards, forwards = -longest(arm, now - arm.lower, dt), longest(arm, arm.upper - now, dt)
    stopping, change = longest(arm, wp.abs(error), dt), arm.acceleration * (dt * dt)
    wanted = within(within(error, -stopping, stopping), backwards, forwards)
    step = Joints()
    if wp.max(wp.max(wp.abs(wanted), wp.abs(coasting))) >= REST:
        bend = within(bend, -BENDING * change, BENDING * change)
        step = coasting + bend + within(wanted - coasting - bend, -change - bend, change - bend)
        step = wp.min(wp.max(step, backwards), forwards)
    place(arm, own, step, X_WL)
    for joint in range(arm.columns.shape[0]):
        own[arm.columns[joint]] = now[joint] + step[joint]
    doubtful[world] = doubt
