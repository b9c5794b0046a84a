"""A Ray cluster on loopback that contacts nothing else."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def local_cluster(cpus):
    """Yields its address. Its workers inherit this process's environment."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ray") as folder:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "token")  # a new one, so that none is read from or written to the user's home
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        # On any system, this makes Ray use loopback. Else it finds its own address by routing to 8.8.8.8.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        from ray._private import node, parameter, ray_constants

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before it could be kept on loopback"
        # Even with the dashboard and statistics off, Ray starts their process, which asks cloud metadata servers
        # unless it finds a launcher's file at home. So it is not started, and the file is there in case Ray changes.
        patch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
        (Path(folder) / "ray_bootstrap_config.yaml").write_text("{}")
        options = parameter.RayParams(
            node_ip_address="127.0.0.1",
            num_cpus=cpus,
            num_gpus=0,
            resources={"TPU": 0},  # on a machine with one, Ray asks a metadata server about it
            object_store_memory=80 * 2**20,
            temp_dir=folder,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
        )
        with pytest.MonkeyPatch.context() as home:
            home.setenv("XDG_CACHE_HOME", os.getenv("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
            home.setenv("HOME", folder)
            head = node.Node(options, head=True, shutdown_at_exit=False)
        try:
            yield head.gcs_address
        finally:
            head.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)
