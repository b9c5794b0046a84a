"""Steps a policy on a twin's ticks, and holds the robot whenever it should not act."""

from __future__ import annotations

import math
import time
import traceback
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from realissim.control.reasons import Reason
from realissim.errors import UserError
from realissim.learning.policy import Policy, act
from realissim.learning.task import Task
from realissim.recording.messages import MS, SECOND
from realissim.ros.policy_inputs import STALE_NS, Seen
from realissim.ros.policy_link import Link
from realissim.scene.description import VirtualCamera
from realissim.scene.names import suggestion

CALM_NS = 500 * MS  # for which the cause of a hold must have been gone
_SLOWEST_NS = SECOND  # the twin refuses an older command
_TELEOP = Reason("teleop", "teleoperation has the robot.", is_fault=False)
_UNHEARD = Reason("waiting", "the twin does not listen to commands yet.", is_fault=False)
_BROKEN = Reason("stale", "the twin's ticks stopped or jumped.")
_DISARMED = Reason("disarmed", "the twin was disarmed.", is_fault=False)
_NOT_FINITE = Reason("not_finite", "the policy gave NaN or infinity.")
_SLOW = Reason("slow", "the policy's action came over a second after what it saw. Give it a faster machine.")
_NO_PICTURES = Reason("stale", "the virtual cameras give no pictures of one tick. See the twin's /diagnostics.")


def cameras_of(policy: Policy, task: Task) -> list[VirtualCamera]:
    known = {camera.name: camera for camera in task.scene.virtual_cameras}
    for name in policy.cameras:
        if name not in known:
            raise UserError(
                f"The policy reads the camera '{name}', which is none of the `virtual_cameras` of {task.scene.path}. "
                f"{suggestion(name, list(known))}"
            )
        if known[name].rate < task.rate:
            raise UserError(f"{task.scene.path}: virtual_cameras.{name} needs a `rate` of at least {task.rate:g}.")
    return [known[name] for name in policy.cameras]


class Pilot:
    """For one run of a policy. Give it every tick. `labels` go into each status."""

    def __init__(self, link: Link, task: Task, policy: Policy, seed: int, /, **labels: Any) -> None:
        self.hold: Reason | None = None
        self.holds: Counter[str] = Counter()  # how often each reason began
        self.progress: float | None = None
        self.steps = self.skipped = 0
        self._link, self._task, self._policy, self._seed, self._labels = link, task, policy, seed, labels
        self._period_ns, self._needs_reset = round(SECOND / task.rate), True
        self._next_ns = self._last_ns = self._calm_ns = 0
        self._pictured_ns: int | None = None
        self._breaks, self._disarms = link.feed.breaks, link.feed.disarms
        self._figures: dict[str, Any] = {}
        self._logged: set[str] = set()

    def see(self, seen: Seen) -> bool:
        """Returns whether a step was due, taken or not."""
        is_due = self._is_due(seen)
        if (reason := self._hindrance(seen)) is not None:
            self._hold(reason)
        elif is_due and (self.hold is None or not 0 < self._calm_ns - self._link.feed.now_ns <= CALM_NS):
            self._step(seen)
        counts = {"steps": self.steps, "skipped_steps": self.skipped, "progress": self.progress}
        self._link.report("holding" if self.hold else "running", self.hold, **self._labels, **counts, **self._figures)
        return is_due

    def _is_due(self, seen: Seen) -> bool:
        """The tick nearest to each beat, so that ticks which come a little early or late cost no step."""
        if self._policy.cameras and not seen.images:
            return False
        gap_ns, self._last_ns = seen.time_ns - self._last_ns, seen.time_ns
        if gap_ns <= 0 or not self._next_ns:
            self._next_ns = seen.time_ns
        late_ns = seen.time_ns - self._next_ns
        if late_ns < -min(abs(gap_ns), self._period_ns) / 2:
            return False
        missed = max(round(late_ns / self._period_ns), 0)
        self.skipped += missed * (not self._needs_reset)
        self._next_ns += (missed + 1) * self._period_ns
        return True

    def _hindrance(self, seen: Seen | None) -> Reason | None:
        feed = self._link.feed
        was_broken, was_disarmed = self._breaks != feed.breaks, self._disarms != feed.disarms
        self._breaks, self._disarms = feed.breaks, feed.disarms
        if self._pictured_ns is None or was_broken or (seen is not None and seen.images):
            self._pictured_ns = feed.now_ns
        if feed.is_teleoperated:
            self._link.commander.forget()
            return _TELEOP
        if feed.disarmed is not None and feed.disarmed.code != "offline":
            self._link.commander.forget()  # on a stop, the simulated robot would cease to mirror the real one
            return feed.disarmed if feed.disarmed.code == "waiting" else replace(feed.disarmed, code="disarmed")
        if seen is not None and (doubt := seen.doubt()) is not None:
            return doubt
        if was_disarmed or (was_broken and not self._needs_reset):
            return _DISARMED if was_disarmed else _BROKEN
        if self._policy.cameras and feed.now_ns - self._pictured_ns > STALE_NS + self._period_ns:
            return _NO_PICTURES
        return None if not self._needs_reset or self._link.commander.is_heard else _UNHEARD

    def _step(self, seen: Seen) -> None:
        link, task, policy, started = self._link, self._task, self._policy, time.perf_counter()
        observations = task.observe(seen.states) | {f"images/{name}": rgb for name, rgb in seen.images.items()}
        try:
            if self._needs_reset:
                policy.reset([self._seed])
            actions = act(policy, task, observations, seen.states)
            progress = math.nan if policy.progress is None else float(np.ravel(policy.progress)[0])
        except UserError:  # it names what only the user can mend, so trying again is of no use
            raise
        except Exception as error:
            if (trace := traceback.format_exc(chain=False).rpartition(type(error).__name__)[0]) not in self._logged:
                self._logged.add(trace)
                link.log.error(traceback.format_exc())
            return self._hold(Reason("policy_error", f"the policy raised {error!r:.200}."))
        link.feed.drain()  # much may have happened while it thought
        reason = self._hindrance(None) or (_NOT_FINITE if np.isnan(actions).any() else None)
        if link.feed.now_ns - seen.time_ns > _SLOWEST_NS and reason in (None, _NO_PICTURES):
            reason = _SLOW
        if reason is not None and (reason is not _NO_PICTURES):
            return self._hold(reason)
        link.commander.send(task.targets(actions), seen.time_ns)
        if self.hold is not None:
            link.log.info("The policy starts afresh." if self.steps else "The policy starts.")
        self.hold, self._needs_reset, self.steps = None, False, self.steps + 1
        self.progress = progress if math.isfinite(progress) else None
        if self.progress is not None:
            link.show_progress(self.progress)
        self._figures = {"step_ms": 1000 * (time.perf_counter() - started)}
        self._figures |= {name: float(values[0]) for name, values in task.errors(seen.states).items()}
        self._figures["success"] = str(bool(task.success(seen.states)[0])).lower()
        if self.skipped > max(self.steps / 5, 10) and "skipped" not in self._logged:
            self._logged.add("skipped")
            link.log.warning(f"The policy or the twin is too slow for {task.rate:g} Hz, and steps are skipped.")

    def _hold(self, reason: Reason) -> None:
        self._link.commander.stop()
        if self.hold is None or self.hold.code != reason.code or (self.hold != reason and not reason.is_fault):
            self.holds[reason.code] += 1
            if reason.code != "waiting":  # for discovery, which takes a moment
                self._link.log.warning(f"Holding: {reason.text}")
        self.hold, self._needs_reset, self._calm_ns = reason, True, self._link.feed.now_ns + CALM_NS
