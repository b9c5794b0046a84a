"""Real results as a lab keeps them: a CSV with a row for each trial, or for each policy."""

from __future__ import annotations

import csv
import io
from pathlib import Path

from pydantic import Field, NonNegativeInt

from realissim.errors import UserError
from realissim.learning.trial_results import MAX_BYTES, TRIALS, Record, Series, Trial, TrialResults, read_trials
from realissim.scene import files

_WORDS = {"success": "yes", "failure": "no", "fail": "no"}  # beside 1, true, yes and their opposites
_TRIAL_COLUMNS = ("seed", "success", "seconds", "takeovers", "disarms")


class _Counts(Record):
    successes: NonNegativeInt
    trials: int = Field(ge=1, le=100_000)


def read_real(path: Path) -> list[TrialResults]:
    """A table, a file of `realissim trials`, or all such files under a folder."""
    if path.is_dir():
        return [read_trials(file) for file in sorted(path.rglob(TRIALS)) or [path / TRIALS]]
    return _read_table(path) if path.suffix.lower() in (".csv", ".tsv") else [read_trials(path)]


def _read_table(path: Path) -> list[TrialResults]:
    text, found = files.read_text(path, MAX_BYTES), dict[tuple[str, str], tuple[Series, list[Trial]]]()
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UserError(f"{path}:{reader.line_num}: this is no CSV ({error}). Save it again as one.") from None
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if len(rows) < 2 or "policy" not in header or not ("success" in header or {"successes", "trials"} <= set(header)):
        raise UserError(f"{path} needs the header `policy,success` or `policy,successes,trials`, and rows under it.")
    for line, cells in rows[1:]:
        row, place = {key: cell for key, cell in zip(header, cells, strict=False) if cell}, f"{path}:{line}"
        if any(cells[len(header) :]):
            raise UserError(f"{place}: this row has more cells than the header. Quote those that hold a comma.")
        series = Series.checked(
            {"evidence": row.get("evidence", "hardware").lower(), "policy": row.get("policy")}, place
        )
        trials = found.setdefault((series.policy, series.evidence), (series, []))[1]
        if "success" in header:
            values = {
                key: _WORDS.get(row[key].lower(), row[key].replace(",", ".")) for key in row.keys() & _TRIAL_COLUMNS
            }
            trials.append(Trial.checked(values, place))
        elif (counts := _Counts.checked(row, place)).successes > counts.trials:
            raise UserError(f"{place}: there are more successes than trials. Give counts, not percentages.")
        else:
            trials += [Trial(success=number < counts.successes) for number in range(counts.trials)]
    return [TrialResults(path, series, tuple(trials)) for series, trials in found.values()]
