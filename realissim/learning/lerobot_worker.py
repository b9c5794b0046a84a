"""Runs one LeRobot policy for another process. It is started in LeRobot's Python, so it imports nothing of ours.

A message is a line of JSON, and then the bytes of the arrays that it lists.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import IO, Any

Arrays = dict[str, Any]


def send(pipe: IO[bytes], values: Mapping[str, Any], arrays: Arrays | None = None) -> None:
    listed = {name: [array.dtype.str, array.shape] for name, array in (arrays or {}).items()}
    pipe.write(json.dumps({**values, "arrays": listed}).encode() + b"\n")
    for array in (arrays or {}).values():
        pipe.write(array.tobytes())
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    """Raises `EOFError` when the other side has gone."""
    if not (line := pipe.readline()).endswith(b"\n"):
        raise EOFError
    values, arrays = json.loads(line), {}
    for name, (dtype, shape) in values.pop("arrays").items():
        import numpy as np  # not before: a Python without it must still be able to say that it has no LeRobot

        array = arrays[name] = np.empty(shape, dtype)
        if pipe.readinto(array) != array.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return values, arrays


def noise_by_world(seeds: Sequence[int]) -> Any:
    """A context in which each world's rows of a random tensor come from that world's seed.

    From torch's one generator, a world's noise would depend on its place in the batch.
    """
    import torch

    generators = [torch.Generator().manual_seed(seed % 2**64) for seed in seeds]
    draws: dict[Any, Any] = dict.fromkeys((torch.randn, torch.randn_like, torch.normal), torch.randn)
    draws |= dict.fromkeys((torch.rand, torch.rand_like), torch.rand)

    def redrawn(function: Any, given: dict[int | str, Any], result: Any) -> Any:
        if function is torch.multinomial:
            weights, *rest = (given[key] for key in (0, "input", 1, "num_samples", 2, "replacement") if key in given)
            pairs = zip(weights.cpu().chunk(len(seeds)), generators, strict=True)
            return torch.cat([function(part, *rest, generator=own) for part, own in pairs]).to(result)
        shape = (len(result) // len(seeds), *result.shape[1:])
        noise = torch.cat([draws[function](shape, generator=own) for own in generators]).to(result)
        if function is torch.normal:
            return given.get(0, given.get("mean", 0)) + given.get(1, given.get("std", 1)) * noise
        return noise

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if function in draws or (function is torch.multinomial and result.ndim > 1):
                given = {**dict(enumerate(args)), **(kwargs or {})}
                if given.get("generator") is None and result.ndim and len(result) % len(seeds) == 0:
                    return redrawn(function, given, result)
            return result

    return Mode()


class Runner:
    """The steps of LeRobot's own rollouts: pre-processor, `select_action`, post-processor."""

    def __init__(self, folder: str, text: str) -> None:
        from lerobot import processor
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors
        from lerobot.utils import import_utils

        getattr(import_utils, "register_third_party_plugins", lambda: None)()
        config = self._config = PreTrainedConfig.from_pretrained(folder)
        if getattr(config, "pretrained_backbone_weights", None):
            config.pretrained_backbone_weights = None  # they would be downloaded, and then replaced by the saved ones
        # Without `strict`, weights that the file lacks stay random.
        self._policy = get_policy_class(config.type).from_pretrained(folder, config=config, strict=True)
        self._before, self._after = make_pre_post_processors(
            config, folder, preprocessor_overrides={"device_processor": {"device": str(config.device)}}
        )
        if hasattr(processor, "bind_relative_anchor"):  # relative actions count from where their chunk began
            processor.bind_relative_anchor(self._policy, self._before)
        self._text = text

    def reset(self, seeds: Sequence[int]) -> None:
        import torch

        for part in (self._policy, self._before, self._after):
            part.reset()
        torch.manual_seed(hash(tuple(seeds)) % 2**64)  # for what `noise_by_world` does not reach
        self._noise = noise_by_world(seeds)

    def act(self, observations: Arrays) -> Any:
        import torch

        batch: dict[str, Any] = {}
        for name, array in observations.items():
            tensor = torch.from_numpy(array)
            batch[name] = tensor.permute(0, 3, 1, 2).contiguous() / 255 if tensor.dtype == torch.uint8 else tensor
        batch["task"] = [self._text] * len(tensor)
        precision = torch.autocast(torch.device(self._config.device).type) if self._config.use_amp else nullcontext()
        with torch.inference_mode(), precision, self._noise:
            actions = self._after(self._policy.select_action(self._before(batch)))
        return actions.float().cpu().numpy()


def load(folder: str, text: str) -> Runner:
    if importlib.util.find_spec("lerobot") is None:
        raise ModuleNotFoundError(name="lerobot")
    return Runner(folder, text)


def serve(load: Callable[[str, str], Any] = load) -> None:
    """Answers on the pipes whose descriptors are the last two arguments, until standard input closes."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    requests, answers = os.fdopen(int(sys.argv[-2]), "rb"), os.fdopen(int(sys.argv[-1]), "wb")
    for pipe in (requests, answers):  # or a process that a policy starts would hide the death of this one
        os.set_inheritable(pipe.fileno(), False)
    runner: Any = None
    while True:
        try:
            request, arrays = receive(requests)
        except EOFError:
            return
        values, results = {}, {}
        try:
            if request["do"] == "load":
                runner = load(request["folder"], request["text"])
            elif request["do"] == "reset":
                runner.reset(request["seeds"])
            else:
                results = {"actions": runner.act(arrays)}
        except Exception as error:
            traceback.print_exc()
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            values = {"error": f"{type(error).__name__}: {error}", "missing": missing}
        send(answers, values, results)


def _end_with_parent() -> None:
    """Also in the middle of loading or of a long step, and however the parent ended."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    serve()
