"""The child process in which a LeRobot policy runs."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from realissim.errors import UserError
from realissim.learning import lerobot_worker
from realissim.learning.lerobot_folder import PYTHON_VARIABLE

_HOW = f"Name the Python that has LeRobot with --lerobot-python or {PYTHON_VARIABLE}, such as ~/lerobot/bin/python."
# Neither the worker's folder nor the current one may be on its path: what lies there would hide real modules.
_START = "import sys; sys.path[:] = filter(None, sys.path); import runpy; runpy.run_path(sys.argv[1], None, '__main__')"
_GRACE = 2.0  # s for the child to end by itself
_LAST_WORDS = 1500  # bytes of its output that an error shows


def lerobot_python() -> str:
    """The variable may name a program, or the folder of a virtual or conda environment."""
    if not (given := os.environ.get(PYTHON_VARIABLE)):
        return sys.executable
    path = Path(given).expanduser()
    if (found := shutil.which(path / "bin/python" if os.sep in given and path.is_dir() else path)) is None:
        raise UserError(f"{given} is no program that can be run. {_HOW}")
    return found


class LeRobotProcess:
    """It ends at `close`, when this object is dropped, and when this process ends in any way."""

    def __init__(self, folder: Path, text: str) -> None:
        self._folder, self._python = folder, lerobot_python()
        environment = {"HF_HUB_OFFLINE": "1", **os.environ}
        if self._python != sys.executable:  # a sourced ROS sets these to packages for its own Python
            environment = {key: value for key, value in environment.items() if key not in ("PYTHONPATH", "PYTHONHOME")}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
        self._requests, self._answers = os.fdopen(requests, "wb"), os.fdopen(answers, "rb")
        files = (self._requests, self._answers, self._output)
        try:
            self._process = subprocess.Popen(
                [self._python, "-c", _START, lerobot_worker.__file__, str(their_input), str(their_output)],
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=(their_input, their_output),
                env=environment,
                start_new_session=True,  # Ctrl-C is for the parent, which may still need the policy while it stops
            )
        except OSError as error:
            for file in files:
                file.close()
            raise UserError(f"{self._python} cannot be run: {error.strerror}. {_HOW}") from None
        finally:
            os.close(their_input)
            os.close(their_output)
        self.close = weakref.finalize(self, _end, self._process, files)
        try:
            self.ask("load", folder=str(folder.absolute()), text=text)
        except UserError:
            self.close()
            raise

    def ask(self, what: str, arrays: lerobot_worker.Arrays | None = None, **values: Any) -> lerobot_worker.Arrays:
        if not self.close.alive:
            raise UserError(f"The process of the policy {self._folder} has ended. Load the policy again.")
        try:
            lerobot_worker.send(self._requests, {"do": what, **values}, arrays)
            answer, results = lerobot_worker.receive(self._answers)
        except (EOFError, BrokenPipeError):
            raise self._death() from None
        except BaseException:
            self.close()  # the next question would get this one's answer
            raise
        if answer.get("missing") == "lerobot":
            raise UserError(f"{self._folder} is a LeRobot policy, and {self._python} has no `lerobot`. {_HOW}")
        if "error" in answer:
            raise UserError(
                f"LeRobot in {self._python} could not {what} {'' if what == 'load' else 'with '}{self._folder}: "
                f"{answer['error'][:_LAST_WORDS].rstrip('.')}. Use the environment in which the policy was trained."
            )
        return results

    def _death(self) -> UserError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
        said = ""
        with suppress(ValueError):  # another thread has closed it
            self._output.seek(max(self._output.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
            said = self._output.read().decode(errors="replace").strip()
        self.close()
        code = self._process.wait()
        cause = f"ended with status {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
        mend = "Free some memory, or use fewer worlds and workers." if code == -signal.SIGKILL else _HOW
        return UserError(
            f"The process of the policy {self._folder}, in {self._python}, {cause}. {mend}"
            + (f" Its last output was:\n{said}" if said else "")
        )


def _end(process: subprocess.Popen[bytes], files: tuple[IO[bytes], ...]) -> None:
    assert process.stdin is not None
    process.stdin.close()
    try:
        process.wait(_GRACE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)  # its own group, which holds what a wrapper script has started
        process.wait()
    for file in files:
        with suppress(OSError):  # a request that was cut short
            file.close()
