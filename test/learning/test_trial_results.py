import shutil
from pathlib import Path

import pytest

from realissim.errors import UserError
from realissim.learning.evaluation_tables import read_real
from realissim.learning.trial_results import Series, Trial, TrialLog, policy_digest, read_trials

FORMAT_1 = Path(__file__).with_name("formats") / "trials1.jsonl"
SERIES = Series(evidence="hardware", policy="a.py:act", task="pusht", options={"reach": (0.1, 0.2)})


def test_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    results = read_trials(FORMAT_1)
    assert (results.series.evidence, [trial.disarms for trial in results.trials]) == ("rig", [0, 2])
    assert results.trials[0].start.states().poses["tblock"].shape == (1, 7)
    (tmp_path / "trials.jsonl").write_text(FORMAT_1.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(UserError, match=r"format 2.*Update"):
        read_trials(tmp_path)


@pytest.mark.parametrize(("cut", "kept"), [(1, [0, 1]), (20, [0])])
def test_a_log_goes_on_after_a_kill_within_a_line(tmp_path, cut, kept):
    path = tmp_path / "new" / "trials.jsonl"
    with TrialLog(path, SERIES) as log:
        assert not path.parent.exists()
        log.add(Trial(seed=0, success=True))
        log.add(Trial(seed=1, success=False))
    path.write_bytes(path.read_bytes()[:-cut])
    assert [trial.seed for trial in read_trials(path).trials] == kept
    with TrialLog(path, SERIES) as log:
        log.add(Trial(seed=2, success=True))
    assert [trial.seed for trial in log.trials] == [trial.seed for trial in read_trials(path).trials] == [*kept, 2]


def test_a_log_takes_neither_another_series_nor_a_second_writer(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    series = read_trials(path).series
    with pytest.raises(UserError, match="other policy"):
        TrialLog(path, series.model_copy(update={"digest": "77"}))
    with TrialLog(path, series.model_copy(update={"policy": "moved"})), pytest.raises(UserError, match="Another run"):
        TrialLog(path, series)
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_a_digest_follows_the_contents_and_not_the_place(tmp_path):
    for name, text in {"a.py": "x = 1", "b.py": "x = 1", "c.py": "x = 2"}.items():
        (tmp_path / name).write_text(text)
    same, moved, *others = (policy_digest(tmp_path / name) for name in ("a.py:x", "b.py:x", "c.py:x", "a.py:y"))
    assert same == moved and same not in others
    assert policy_digest("planner") is policy_digest("package.module:act") is None


def test_a_table_may_come_from_a_spreadsheet(tmp_path):
    text = "Policy;Seed;Success;Seconds;Remark\r\na;3;TRUE;7,5;fine\r\n;;;;\r\nb;;0\r\na;4;failure;;\r\n"
    (tmp_path / "lab.csv").write_bytes(text.encode("utf-8-sig"))
    a, b = read_real(tmp_path / "lab.csv")
    assert [(trial.seed, trial.success, trial.seconds) for trial in a.trials] == [(3, True, 7.5), (4, False, None)]
    assert (b.series.policy, b.series.evidence, len(b.trials)) == ("b", "hardware", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,score\na,1", "needs the header"),
        ("policy,success\na,1\na,0.8", "lab.csv:3: success"),
        ("policy,success\na,", "lab.csv:2: success"),
        ("policy,success\na,1,0", "more cells"),
        ("policy,successes,trials\na,80,20", "not percentages"),
        ("policy,successes,trials\na,0,0", "trials"),
        ("policy,success,evidence\na,1,twin", "'rig' or 'hardware'"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "lab.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_real(tmp_path / "lab.csv")
