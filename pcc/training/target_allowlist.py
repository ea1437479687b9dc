"""The packages whose code a config may name. Configs are shared, and a `_target_` is executed."""

import os

from pcc.utils.paths import list_plugin_modules

_TRUSTED_PACKAGES = ("pcc", "torch.optim", "lightning.pytorch.callbacks", "lightning.pytorch.loggers")


def list_trusted_targets() -> list[str]:
    """Return the patterns for Hydra's `execution_whitelist`, with plugins and PCC_TRUSTED_PACKAGES."""
    plugins = [module.partition(".")[0] for module in list_plugin_modules()]
    user_packages = os.environ.get("PCC_TRUSTED_PACKAGES", "").replace(",", " ").split()
    return [f"{package}.*" for package in (*_TRUSTED_PACKAGES, *plugins, *user_packages)]
