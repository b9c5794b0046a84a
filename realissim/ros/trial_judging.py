"""One run of a policy from its start, to a verdict."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from realissim.learning.policy import Policy
from realissim.learning.task import Task
from realissim.learning.task_worlds import Judge
from realissim.learning.trial_results import Start, Trial
from realissim.recording.messages import SECOND
from realissim.ros.policy_link import Link
from realissim.ros.policy_pilot import Pilot
from realissim.ros.trial_rig import StandIn
from realissim.scene.batches import States

_SECOND_OPINION = 1.0  # s for which the twin may yet agree with the rig's success


def run_trial(
    link: Link,
    task: Task,
    policy: Policy,
    seed: int,
    rig: StandIn | None,
    is_stopped: Callable[[], bool],
    **labels: Any,
) -> Trial:
    """Time runs on while the robot is held. A disarm ends the trial; a takeover is counted, and it goes on."""
    feed, pilot = link.feed, Pilot(link, task, policy, seed, **labels)
    twin = Judge(task, 1)
    judge = twin if rig is None else Judge(task, 1)
    takeovers, disarms, seen = feed.takeovers, feed.disarms, link.tick()
    start, last_ns, elapsed, notes = Start.of(seen.states), feed.now_ns, 0.0, []
    verdict: tuple[float, dict[str, float]] = 0.0, {}  # when it was last judged, and the errors then
    while True:
        is_due = pilot.see(seen)
        step, last_ns = (feed.now_ns - last_ns) / SECOND, feed.now_ns
        elapsed = elapsed + max(step, 0) if pilot.steps > 1 or pilot.holds or (pilot.steps and not is_due) else 0.0
        if is_due and elapsed:
            was_open, doubt = not judge.succeeded[0], seen.doubt()
            states = seen.states if rig is None else rig.true(seen.states)
            if doubt is None:
                _see(twin, seen.states)
            elif not twin.succeeded[0]:
                twin.reset()
            if rig is not None and was_open and elapsed <= task.time_limit + 0.5 / task.rate:
                _see(judge, states)
            if was_open and (rig is not None or doubt is None):
                errors = {name: float(values[0]) for name, values in task.errors(states).items()}
                verdict = elapsed, {name: value for name, value in errors.items() if math.isfinite(value)}
        if judge.succeeded[0]:
            if twin.succeeded[0] or elapsed > verdict[0] + _SECOND_OPINION or feed.disarmed is not None:
                break
        elif feed.disarmed is not None or feed.disarms != disarms:
            notes.append(feed.disarmed.text if feed.disarmed else "the twin was disarmed.")
            break
        elif elapsed >= task.time_limit + (-0.5 if is_due else 1.0) / task.rate:
            break
        if is_stopped():
            notes.append("the operator stopped it.")
            break
        seen = link.tick()
    link.commander.stop()
    if holds := ", ".join(f"{code} x{count}" for code, count in pilot.holds.items()):
        notes.append(f"held for {holds}.")
    if pilot.skipped:
        notes.append(f"{pilot.skipped} steps were skipped.")
    is_success = bool(judge.succeeded[0])
    return Trial(
        seed=seed,
        success=is_success,
        seconds=round(verdict[0] if is_success else elapsed, 3),
        errors=verdict[1],
        takeovers=feed.takeovers - takeovers,
        disarms=0 if is_success else max(feed.disarms - disarms, int(feed.disarmed is not None)),
        judged_by="twin" if rig is None else "rig",
        twin_success=bool(twin.succeeded[0]),
        progress=pilot.progress,
        start=start,
        note=" ".join(note[0].upper() + note[1:] for note in notes),
    )


def _see(judge: Judge, states: States) -> None:
    judge.steps[:] = 0  # time is kept by the stamps, since steps may be skipped
    judge.see(states)
