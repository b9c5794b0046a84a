"""Why the real robots do not follow."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Reason:
    code: str  # for programs
    text: str  # the cause and its mend
    is_fault: bool = True


NOT_YET = Reason("not_armed", "nothing is sent until `set_armed` is called.", is_fault=False)
REQUESTED = Reason("requested", "`set_armed` asked for it.", is_fault=False)
TIME_JUMPED = Reason("time_jump", "the clock jumped, or the twin stood still for over a second. Arm it again.")
INACTIVE = Reason("inactive", "the node `simulator` is not active.", is_fault=False)
ENDED = Reason("shutdown", "the twin has ended.", is_fault=False)
