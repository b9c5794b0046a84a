"""The contents of an evaluation's report.json. Nothing in it depends on where or when the trials were run."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from realissim import __version__
from realissim.errors import UserError
from realissim.learning import statistics
from realissim.learning.evaluation import Evaluation
from realissim.learning.evaluation_entries import Entry
from realissim.learning.evaluation_real import RealTrials, compare, counted, other_options
from realissim.learning.evaluation_rollouts import Verdict
from realissim.learning.report_evidence import evidence
from realissim.learning.trial_results import MAX_BYTES
from realissim.reporting.page import HTML, JSON
from realissim.scene import files

FORMAT = 1
CLAIM = 0.9  # a progress output from which a policy is taken to say that it is done
_CONTENT = "realissim evaluation"


def build_report(evaluation: Evaluation, real: RealTrials, warnings: Sequence[str]) -> dict[str, Any]:
    task, entries, starts = evaluation.task, evaluation.evaluated, evaluation.starts
    policies = [_policy(entry, evaluation) for entry in entries]
    successes = {entry.key: [verdict.success for verdict in evaluation.verdicts(entry)] for entry in entries}
    comparisons = []
    for kind, trials in sorted(real.items()):
        if both := [(entry.label, successes[entry.key], trials[entry.key]) for entry in entries if entry.key in trials]:
            comparisons.append(compare(kind, starts, both))
    pairs = _pairs(policies)
    for policy in policies:
        policy["rank"] = 1 + sum(other["successes"] > policy["successes"] for other in policies)
        policy["better_than"] = [p["second"] for p in pairs if p["first"] == policy["label"] and p["supported"]]
    if len(machines := evaluation.machines) > 1:
        mixed = "Trials were run on different processors or states of realissim's source, so a repeat may differ"
        warnings = [*warnings, f"{mixed}: {'; '.join(machines)}."]
    ranges = {} if (randomization := evaluation.setup.randomization) is None else vars(randomization)
    report = {
        "content": _CONTENT,
        "format": FORMAT,
        "version": __version__,
        "conditions": evaluation.conditions,
        "task": {key: getattr(task, key) for key in ("name", "text", "criterion", "rate", "time_limit")}
        | {"options": task.options or dict(evaluation.setup.task.options)},
        "scene": task.scene.path and str(task.scene.path),
        "randomization": {key: value for key, value in ranges.items() if value is not None} or None,
        "confidence": statistics.CONFIDENCE,
        "starts": [{"name": s.name, "kind": s.kind, "seed": s.seed, "digest": s.digest} for s in starts],
        "policies": policies,
        "not_evaluated": [
            {"name": entry.name, "reason": evaluation.refusals[entry.key]}
            for entry in evaluation.entries
            if entry.key in evaluation.refusals
        ],
        "pairs": pairs,
        "real": comparisons,
        "warnings": list(dict.fromkeys(warnings)),
    }
    return json.loads(json.dumps(report | {"evidence": evidence(report)}, default=_plain))


def read_report(path: Path) -> dict[str, Any]:
    try:
        report = json.loads(files.read_text(path, MAX_BYTES))
        if report["content"] == _CONTENT and report["format"] <= FORMAT:
            return dict(report)
        is_newer = report["content"] == _CONTENT
    except (ValueError, KeyError, TypeError):
        is_newer = False
    if is_newer:
        raise UserError(f"{path} has the format {report['format']}, and this release reads {FORMAT}. Update realissim.")
    raise UserError(f"{path} is no report of `realissim evaluate`.")


def check_nothing_is_lost(out: Path, evaluation: Evaluation) -> None:
    """A report may be replaced by one with all of its trials, and more."""
    if not any((out / name).exists() for name in (JSON, HTML)):
        return
    mend = "Choose another folder, or add --overwrite."
    try:
        old = read_report(out / JSON)
        policies, starts = ({each["digest"] or each["name"] for each in old[key]} for key in ("policies", "starts"))
        lost = {
            "another task, scene or randomisation": old["conditions"] != evaluation.conditions,
            "other policies": not policies <= {entry.digest or entry.name for entry in evaluation.entries},
            "other starts": not starts <= {start.digest for start in evaluation.starts},
        }
    except (UserError, KeyError, TypeError) as error:
        cause = f" {error}" if isinstance(error, UserError) and (out / JSON).exists() else ""
        raise UserError(f"{out} already holds a report.{cause} {mend}") from None
    if any(lost.values()):
        raise UserError(f"{out} holds an evaluation with {' and '.join(key for key in lost if lost[key])}. {mend}")


def _policy(entry: Entry, evaluation: Evaluation) -> dict[str, Any]:
    verdicts, training, task = evaluation.verdicts(entry), None, evaluation.task
    won, lost = [each for each in verdicts if each.success], [each for each in verdicts if not each.success]
    if (trained := entry.training) is not None:
        seeds, drawn_by = trained.seeds, [start.drawn_by for start in evaluation.starts]
        seen = None if seeds is None else sum(seed in seeds for seed in drawn_by if seed is not None)
        other = other_options({"task": trained.task, **trained.options}, {"task": task.name, **task.options})
        training = {"task": trained.task, "options": trained.options, "step": trained.step, "differences": other}
        training |= {"seen_starts": None if None in drawn_by and not seen else seen}
    return {
        "name": entry.name,
        "label": entry.label,
        "digest": entry.digest,
        "training": training,
        **counted(len(won), len(verdicts)),
        "faults": sum(verdict.fault is not None for verdict in verdicts),
        "seconds_to_success": _spread([verdict.seconds for verdict in won]),
        "errors": {name: _spread([each.errors.get(name) for each in verdicts]) for name in verdicts[0].errors},
        "progress": _progress(won, lost),
        "results": [asdict(verdict) for verdict in verdicts],
    }


def _spread(values: Sequence[float | None]) -> dict[str, float] | None:
    known = [value for value in values if value is not None]
    return dict(zip(("median", "p90"), np.percentile(known, [50, 90]).tolist(), strict=True)) if known else None


def _progress(won: Sequence[Verdict], lost: Sequence[Verdict]) -> dict[str, Any] | None:
    in_won, in_lost = ([each.progress for each in own if each.progress is not None] for own in (won, lost))
    if not (in_won or in_lost):
        return None
    claims = sum(value >= CLAIM for value in in_lost)
    return {"in_successes": _spread(in_won), "in_failures": _spread(in_lost), "false_claims": claims}


def _pairs(policies: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each two, the more successful one first."""
    pairs = []
    for first, second in itertools.combinations(sorted(policies, key=lambda each: -each["successes"]), 2):
        leads = [a["success"] - b["success"] for a, b in zip(first["results"], second["results"], strict=True)]
        wins, losses = leads.count(1), leads.count(-1)
        pair = {"first": first["label"], "second": second["label"], "first_only": wins, "second_only": losses}
        pairs.append(pair | {"p": statistics.paired_p(wins, losses)})
    for pair, adjusted in zip(pairs, statistics.holm([pair["p"] for pair in pairs]), strict=True):
        pair |= {"adjusted_p": adjusted, "supported": adjusted < 1 - statistics.CONFIDENCE}
    return pairs


def _plain(value: Any) -> Any:
    """A user's task may have anything among its options."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
