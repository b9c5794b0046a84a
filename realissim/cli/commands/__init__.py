"""The commands' arguments and help. Each module here adds its commands; their work is in `realissim.cli`."""

import importlib
import pkgutil

from realissim.cli.commands.group import commands

__all__ = ["commands"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
