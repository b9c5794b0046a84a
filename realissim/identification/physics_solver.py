"""Multiple shooting: the parameters with which replays of all windows come nearest to what was tracked.

Derivatives are central differences over batched rollouts. Besides the unknowns, each body's start in each window is
free by about the tracker's error, since an unstable push would otherwise blame that on the physics.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from realissim.geometry import poses
from realissim.identification.calibration_file import COVERAGE_SIGMAS
from realissim.identification.physics_unknowns import Unknown, owner, parameters_at
from realissim.identification.physics_windows import Window, radius_of
from realissim.identification.rollouts import Outcome, Rollouts, Trial
from realissim.scene.description import Scene

START_PRIOR, START_PROBE = 0.0012, 0.0007  # m, along the table's two axes and around its normal
SCANNED = {"friction": (0.08, 0.13, 0.2, 0.3, 0.45, 0.7, 1.1), "stiffness": (1 / 9, 1 / 3, 3, 9)}
STEP_SHARES = (0.4, 1.0, 2.0)  # roughness in the differences passes for curvature, and so shortens steps
WORTHWHILE = 1.0  # the least fall in chi squared that is worth another round
POOR = 4.0  # chi squared for each step of a sighting, beyond which the minimum may be a local one
DRAWS, RESTARTS = 64, 2
MOST_LEVERAGE = 0.7


class Solver:
    """`variables` are those of the unknowns, then three for each rigid sighting."""

    def __init__(
        self, scene: Scene, rollouts: Rollouts, windows: Sequence[Window], unknowns: Sequence[Unknown]
    ) -> None:
        self._scene, self._rollouts, self.windows, self._unknowns = scene, rollouts, windows, unknowns
        self._starts: list[dict[int, slice]] = []  # by window and body
        self._columns: list[list[int]] = []  # the variables that matter in each window
        # How fingers let go is chaotic, and any value could fit a landing by luck. So a drop tells only the rebound.
        self._held: list[list[int]] = []  # the unknowns that keep the scene's values in each window
        count = len(unknowns)
        for window in windows:
            present = [each.index for each in window.sightings]
            bodies = [index for index in present if index < len(scene.bodies)]
            self._starts.append({body: slice(count + 3 * i, count + 3 * i + 3) for i, body in enumerate(bodies)})
            lifted = [each.index for each in window.sightings if each.is_lifted]
            held = [i for i, each in enumerate(unknowns) if lifted and owner(scene, each) in (None, *lifted)]
            self._held.append(held := [i for i in held if unknowns[i].key != "restitution"])
            own = [i for i, each in enumerate(unknowns) if owner(scene, each) in (None, *present) and i not in held]
            own = [i for i in own if unknowns[i].key != "mass" or len(present) > 1]
            self._columns.append([*own, *range(count, count := count + 3 * len(bodies))])
        spare = count - len(unknowns)
        self._priors = np.array([each.prior for each in unknowns] + [START_PRIOR] * spare)
        self._probes = np.array([each.probe for each in unknowns] + [START_PROBE] * spare)
        limits = [[each.variable(limit) for limit in each.limits] for each in unknowns] + [[-0.01, 0.01]] * spare
        self._lower, self._upper = np.array(limits).T
        self.variables = np.zeros(count)
        self.outcomes = self.replay([self.variables])[0]
        self._jacobians: list[np.ndarray] = []

    def replay(self, candidates: Sequence[np.ndarray]) -> list[list[Outcome]]:
        """By candidate and window."""
        count = len(self.windows)
        outcomes = self._rollouts.run([self._trial(w, each) for each in candidates for w in range(count)])
        return [outcomes[first : first + count] for first in range(0, len(outcomes), count)]

    def scan(self) -> None:
        """Gives each object the best of a few frictions or stiffnesses: far from the truth, gradients mislead."""
        rigid = len(self._scene.bodies)
        for key, values in SCANNED.items():
            owners = {i: owner(self._scene, each) for i, each in enumerate(self._unknowns) if each.key == key}
            owners = {i: index for i, index in owners.items() if key == "stiffness" or (index or 0) < rigid}
            if not owners:
                continue
            candidates = np.tile(self.variables, (len(values) + 1, 1))
            for i in owners:
                candidates[1:, i] = [self._unknowns[i].variable(value) for value in values]
            replays = [self.outcomes, *self.replay(list(candidates[1:]))]
            best = self.variables.copy()
            for i, index in owners.items():
                losses = (candidates[:, i] / self._priors[i]) ** 2 + [self._loss(each, index) for each in replays]
                best[i] = candidates[np.argmin(losses), i]
            same = np.flatnonzero((candidates == best).all(1))
            self.variables, self.outcomes = best, replays[same[0]] if len(same) else self.replay([best])[0]

    def descend(self, rounds: int) -> None:
        """Gauss-Newton."""
        for _ in range(rounds):
            self._differentiate()
            informations, gradients = self._normal_equations()
            information, gradient = sum(informations) + np.diag(self._priors**-2), sum(gradients) + self._pull()
            at_limit = np.where(gradient > 0, self.variables <= self._lower, self.variables >= self._upper)
            step, free = np.zeros_like(gradient), np.flatnonzero(~at_limit)
            step[free] = -np.linalg.solve(information[np.ix_(free, free)], gradient[free])
            candidates = [np.clip(self.variables + share * step, self._lower, self._upper) for share in STEP_SHARES]
            replays = self.replay(candidates)
            costs = list(map(self._cost, candidates, replays))
            best = int(np.argmin(costs))
            gain = self._cost(self.variables, self.outcomes) - costs[best]
            if gain > 0:
                self.variables, self.outcomes = candidates[best], replays[best]
            if gain < WORTHWHILE:
                return

    def retry(self, rounds: int) -> None:
        """After a poor fit, descends again from the best of some random draws, and keeps the best result."""
        fits = (zip(w.sightings, self._residuals(n, self.outcomes[n]), strict=True) for n, w in enumerate(self.windows))
        if all(r @ r < POOR * len(each.rows) for fit in fits for each, r in fit):
            return
        rng = np.random.default_rng(0)
        draws = np.zeros((DRAWS, len(self.variables)))
        for i, each in enumerate(self._unknowns):
            draws[:, i] = self.variables[i] * (each.key == "friction") + rng.normal(0, each.prior / 2, DRAWS)
        candidates = list(np.clip(draws, self._lower, self._upper))
        replays, results = self.replay(candidates), [(self.variables, self.outcomes, self._jacobians)]
        for best in np.argsort(list(map(self._cost, candidates, replays)))[:RESTARTS]:
            self.variables, self.outcomes = candidates[best], replays[best]
            self.descend(rounds)
            results.append((self.variables, self.outcomes, self._jacobians))
        self.variables, self.outcomes, self._jacobians = min(results, key=lambda result: self._cost(*result[:2]))

    def half_widths(self) -> np.ndarray:
        """Of the unknowns' 95% intervals, after `descend`.

        They add what the noise model leaves open, how much the windows disagree (a sandwich estimate), and a floor.
        """
        informations, gradients = self._normal_equations()
        rows = np.linalg.inv(sum(informations) + np.diag(self._priors**-2))[: len(self._unknowns)]
        modelled = rows.diagonal()
        variance = modelled + np.array([each.floor for each in self._unknowns]) ** 2
        for information, gradient, starts in zip(informations, gradients, self._starts, strict=True):
            for own in starts.values():
                gradient[own] += self._pull()[own]
            leverage = ((rows @ information) * rows).sum(1) / modelled
            variance += (rows @ gradient) ** 2 / (1 - np.minimum(leverage, MOST_LEVERAGE))
        return COVERAGE_SIGMAS * np.sqrt(variance)

    def _cost(self, variables: np.ndarray, outcomes: list[Outcome]) -> float:
        return self._loss(outcomes) + float(np.sum((variables / self._priors) ** 2))

    def _pull(self) -> np.ndarray:
        return self.variables / self._priors**2

    def _trial(self, number: int, variables: np.ndarray) -> Trial:
        window, up = self.windows[number], self._scene.ground[:3]
        X_WO = window.start.body_poses.copy()
        for body, own in self._starts[number].items():
            x, y, turn = variables[own]
            move = np.r_[x, y, -(up[0] * x + up[1] * y) / up[2], up * turn / radius_of(self._scene, body)]
            X_WO[0, body] = poses.displace(X_WO[0, body], move, self._scene.bodies[body].center_of_mass)
        variables = variables.copy()
        variables[self._held[number]] = 0
        parameters = parameters_at(self._scene, self._unknowns, variables)
        return Trial(window.course, window.first, window.steps, replace(window.start, body_poses=X_WO), parameters)

    def _residuals(self, number: int, outcome: Outcome) -> list[np.ndarray]:
        return [each.residuals(self._scene, outcome.motion) for each in self.windows[number].sightings]

    def _loss(self, outcomes: list[Outcome], index: int | None = None) -> float:
        """Chi squared, of which the excess of each sighting counts only by its logarithm. Of one object, or all."""
        total = 0.0
        for number, outcome in enumerate(outcomes):
            for each, residuals in zip(self.windows[number].sightings, self._residuals(number, outcome), strict=True):
                if index in (None, each.index):
                    squared, usual = residuals @ residuals, len(each.rows)
                    total += squared if squared < usual else usual * (1 + np.log(squared / usual))
        return total

    def _differentiate(self) -> None:
        trials, spans = [], []
        for number, columns in enumerate(self._columns):
            for column in columns:
                ends = np.tile(self.variables, (2, 1))
                ends[:, column] += [-self._probes[column], self._probes[column]]
                ends = np.clip(ends, self._lower, self._upper)
                trials += [self._trial(number, end) for end in ends]
                spans.append(max(ends[1, column] - ends[0, column], 1e-9))
        outcomes, span = iter(self._rollouts.run(trials)), iter(spans)
        self._jacobians = []
        for number, columns in enumerate(self._columns):
            ends = np.array([np.concatenate(self._residuals(number, next(outcomes))) for _ in 2 * columns])
            self._jacobians.append((ends[1::2] - ends[::2]).T / [next(span) for _ in columns])

    def _normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Each window's information [N, V, V] and gradient [N, V], without the priors."""
        count = len(self.variables)
        informations, gradients = np.zeros((len(self.windows), count, count)), np.zeros((len(self.windows), count))
        for number, (window, columns) in enumerate(zip(self.windows, self._columns, strict=True)):
            parts, jacobian = self._residuals(number, self.outcomes[number]), self._jacobians[number]
            trust = [
                len(each.rows) / max(r @ r, len(each.rows)) for each, r in zip(window.sightings, parts, strict=True)
            ]
            weighted = jacobian.T * np.repeat(trust, [len(part) for part in parts])
            informations[number][np.ix_(columns, columns)] = weighted @ jacobian
            gradients[number, columns] = weighted @ np.concatenate(parts)
        return informations, gradients
