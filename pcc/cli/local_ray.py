"""The Ray instance of a sweep on one machine."""

import os
from typing import Any
from unittest import mock

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

_LOOPBACK_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every port on the loopback address
    "RAY_USAGE_STATS_ENABLED": "0",
}


class LocalRay(Callback):
    """Starts Ray on the loopback address before its launcher would, unless a cluster address is set.

    By default, Ray listens on the network and contacts external addresses.
    """

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        launcher = config.hydra.launcher
        if not launcher._target_.endswith(".RayLauncher"):
            return
        try:
            settings: Any = OmegaConf.to_container(launcher.ray.init, resolve=True)
            if (settings.get("address") or os.environ.get("RAY_ADDRESS") or "local") == "local":
                _start_ray(settings)
        except Exception as error:  # Hydra would only warn, and continue with those defaults
            raise SystemExit(f"pcc: Ray did not start: {error}") from error


def _start_ray(settings: dict[str, Any]) -> None:
    os.environ.update(_LOOPBACK_ENVIRONMENT)  # read when Ray is imported
    import ray

    # Ray queries cloud metadata addresses: on finding a TPU, and from its API server even with
    # the dashboard and usage statistics off. Tasks do not need that server, and no setting disables it.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(**{"resources": {"TPU": 0}, **settings, "address": "local", "include_dashboard": False})
