"""Trials on a real robot: to the start, placement, the policy's run, and the verdict.

The twin is armed only from the operator's `go` until the motion that it announced has ended.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np

from realissim.errors import UserError
from realissim.learning.policy import Policy
from realissim.learning.task import Task
from realissim.learning.trial_results import Trial, TrialLog
from realissim.recording.messages import SECOND
from realissim.ros.policy_inputs import Seen
from realissim.ros.policy_link import Link
from realissim.ros.policy_pilot import cameras_of
from realissim.ros.trial_approach import Approach, Halted
from realissim.ros.trial_judging import run_trial
from realissim.ros.trial_operator import FAILURE, GO, REDO, STOP, SUCCESS, Operator
from realissim.ros.trial_overlay import Overlays, offsets
from realissim.ros.trial_rig import StandIn
from realissim.ros.trial_services import Services
from realissim.scene.batches import States

_STEADY_NS = 3 * SECOND // 10  # for which objects must have been in place
_SEARCH_EVERY, _LONGEST_PLACING, _MOST_HALTS = 2.0, 12.0, 4  # without an operator; s, s and a count


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    task: Task
    policy: Policy
    log: TrialLog


@dataclass(frozen=True)
class Rules:
    tolerance: tuple[float, float]  # m and rad, of a placement
    speed: float  # m/s, on the way to a start
    records: bool = False
    is_unattended: bool = False


class Runner:
    def __init__(self, link: Link, operator: Operator, overlays: Overlays, rig: StandIn | None, rules: Rules) -> None:
        self._link, self._operator, self._overlays, self._rig, self._rules = link, operator, overlays, rig, rules
        self._services, self._approach = Services(link, rules.records), Approach(link, rules.speed, self._check)
        self._title, self._breaks = "", 0
        self._is_announced = False  # the `go` that accepted the last verdict also allowed the next move

    def close(self) -> None:
        self._services.close()

    def run(self, candidate: Candidate, seed: int, title: str, is_last: bool) -> Trial:
        """Until it has been logged."""
        self._title, start, redone = title, candidate.task.start(seed), 0
        while True:
            self._reach(candidate, start)
            if self._rules.records:
                about = {"seed": seed, "policy": candidate.name}
                about |= {"task": {"name": candidate.task.name, "options": candidate.task.options}}
                self._services.start_recording(candidate.log.path.parent / "episodes", candidate.task.text, about)
            self._ask("running", "The policy has the robot.", STOP)
            trial = run_trial(
                self._link, candidate.task, candidate.policy, seed, self._rig, self._is_stopped, trial=title
            )
            if redone:
                trial = trial.model_copy(update={"note": f"{trial.note} Attempts discarded before: {redone}.".strip()})
            if (kept := self._conclude(candidate, trial, is_last)) is not None:
                return kept
            redone += 1

    def _reach(self, candidate: Candidate, start: States) -> None:
        """Ends armed, with everything at the start."""
        why, halts = "", 0
        if self._link.feed.disarmed is None:  # as a killed run leaves it
            self._services.disarm()
        while True:
            try:
                if not self._is_announced:
                    self._await(f"{why}On `go` the robot rises and moves above the start. Keep clear of it.", GO)
                self._is_announced = False
                self._arm("The robot moves above the start.")
                self._approach.hover(start)
                self._services.disarm()
                self._place(start)
                self._link.feed.watch(cameras_of(candidate.policy, candidate.task))
                self._arm("The robot moves down to the start.")
                self._approach.descend(start)
                return
            except Halted as halt:
                self._services.disarm()
                why, halts = f"Halted: {halt} ", halts + 1
                if self._rules.is_unattended:
                    if halts >= _MOST_HALTS:
                        raise UserError(f"{self._title}: the start is not reached, since {halt}") from None
                    self._recover(candidate.task, why)

    def _arm(self, text: str) -> None:
        self._ask("moving", text, STOP)
        self._breaks = self._link.feed.breaks
        if refusal := self._services.arm():
            raise Halted(f"the twin refuses. {refusal}")

    def _check(self, seen: Seen) -> None:
        feed = self._link.feed
        if feed.is_teleoperated:
            self._link.commander.forget()
            raise Halted("teleoperation has the robot.")
        if (reason := feed.disarmed or seen.doubt()) is not None:
            raise Halted(reason.text)
        if feed.breaks != self._breaks:
            raise Halted("the twin's ticks stopped or jumped.")
        if self._is_stopped():
            raise Halted("the operator stopped it.")

    def _is_stopped(self) -> bool:
        return self._operator.heard() == STOP

    def _place(self, start: States) -> None:
        link, (most_distance, most_angle) = self._link, self._rules.tolerance
        if self._rig is not None:
            self._rig.place(start)
        began_ns = unplaced_ns = searched_ns = link.feed.now_ns
        while True:
            seen = link.tick()
            now_ns, apart = link.feed.now_ns, offsets(start, seen.states)
            doubts = {
                name: each for name in (*start.poses, *start.particles) if (each := seen.statuses[name]) != "tracked"
            }
            parts = {name: f"{1000 * m:.0f} mm, {np.degrees(rad):.0f} deg" for name, (m, rad) in apart.items()} | doubts
            if doubts or any(m > most_distance or rad > most_angle for m, rad in apart.values()):
                unplaced_ns = now_ns
            is_placed = not 0 <= now_ns - unplaced_ns < _STEADY_NS
            detail = "; ".join(f"{name}: {part}" for name, part in parts.items())
            if is_placed:
                self._ask(
                    "placed",
                    "In place. Hands out: on `go` the robot comes down and the policy runs.",
                    GO,
                    detail=detail,
                )
            else:
                limit = f"{1000 * most_distance:g} mm and {np.degrees(most_angle):g} degrees"
                self._ask(
                    "placing", f"The robot is disarmed. Place the objects as outlined, to {limit}.", detail=detail
                )
            self._overlays.show(seen, start, is_placed, detail)
            if is_placed and (self._rules.is_unattended or self._operator.heard() == GO):
                return self._overlays.hide()
            if self._rules.is_unattended and now_ns - began_ns > _LONGEST_PLACING * SECOND:
                raise Halted(f"the twin does not see it in place ({detail}).")
            if self._rig is not None and unplaced_ns - searched_ns > _SEARCH_EVERY * SECOND:
                searched_ns = now_ns
                self._services.relocate()

    def _recover(self, task: Task, why: str) -> None:
        """As a person would, the rig puts a lost object back in sight: at the first start that is free of the arm."""
        self._link.log.warning(f"{self._title}. {why}Trying again.")
        assert self._rig is not None
        for seed in range(5):
            if self._link.wait(0.5).doubt() is None:
                return
            self._rig.place(task.start(seed))
            self._link.wait(_SEARCH_EVERY)

    def _conclude(self, candidate: Candidate, trial: Trial, is_last: bool) -> Trial | None:
        """None if it is to be redone. A trial that has run is logged even if all ends before the operator's word."""
        is_kept, judged = True, trial
        try:
            self._link.feed.watch(())
            self._services.disarm()
            if self._rules.records and (episode := self._services.stop_recording()) is not None:
                path = os.path.relpath(episode, candidate.log.path.parent)
                trial = judged = trial.model_copy(update={"episode": path})
            onwards = "ends the trials" if is_last else "lets the robot rise and move on: keep clear of it"
            while True:
                verdict = describe(trial) if is_kept else "It will be redone, and not counted."
                then = onwards if is_kept else "lets the robot rise and go back: keep clear of it"
                if (word := self._await(f"{verdict} `go` accepts that and {then}.", GO, SUCCESS, FAILURE, REDO)) == GO:
                    break
                is_kept = word != REDO
                overruled = {"success": word == SUCCESS, "judged_by": "operator"}
                trial = judged if judged.success == (word == SUCCESS) else judged.model_copy(update=overruled)
            self._is_announced = not (is_last and is_kept)
        finally:
            if is_kept:
                candidate.log.add(trial)
        if trial.episode is not None:
            self._services.label("discard" if not is_kept else SUCCESS if trial.success else FAILURE)
        return trial if is_kept else None

    def _await(self, text: str, *words: str) -> str:
        if self._rules.is_unattended:
            return GO
        self._ask("waiting", text, *words)
        while (word := self._operator.heard()) is None:
            self._link.tick()
        return word

    def _ask(self, state: str, text: str, *words: str, detail: str = "") -> None:
        self._operator.ask(f"{self._title}. {text}", *words, detail=detail)
        self._link.report(state, trial=self._title, prompt=text, detail=detail, words=" ".join(words))


def describe(trial: Trial) -> str:
    figures = [f"{trial.seconds:.1f} s", *(f"{name} {value:.1f}" for name, value in trial.errors.items())]
    figures += [f"takeovers {trial.takeovers}"] * bool(trial.takeovers)
    verdict = f"{'Success' if trial.success else 'Failure'}, by the {trial.judged_by} ({', '.join(figures)})."
    if trial.judged_by == "rig" and trial.twin_success != trial.success:
        verdict += " The twin judged otherwise."
    return f"{verdict} {trial.note}".strip()
