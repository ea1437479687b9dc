"""`pcc train`, `pcc infer` and `pcc bench`: the programs that Hydra configures."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pcc.cli.sweep_config import protect_sweep_config
from pcc.errors import PccError, TrainingError
from pcc.training.target_allowlist import list_trusted_targets
from pcc.utils.paths import get_resource_directory, list_plugin_config_directories, remove_output

_RUN_SETTINGS = ("model", "input", "output_dir", "device", "sparse", "coder", "threads")
_INPUT_ERRORS = (PccError, HydraException, OmegaConfBaseException)


class _UserConfigSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for directory in list_plugin_config_directories():
            search_path.append("pcc-plugin", f"file://{directory}")


def _run_training(config: DictConfig, force: bool) -> None:
    from pcc.training.run import train

    if force:
        _remove_conflicting_run(config, _get_output_directory())
    train(config, _get_output_directory())


def _remove_conflicting_run(config: DictConfig, output_directory: Path) -> None:
    """A run with the same settings still resumes, since DDP ranks and requeued jobs repeat the command."""
    from pcc.training.config_validation import require_same_run, require_trainable

    require_trainable(config)
    settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    try:
        require_same_run(settings, output_directory)
    except TrainingError:
        for name in ("last.ckpt", "model.safetensors", "training.json", "validation.csv", "config.yaml"):
            remove_output(output_directory / name)


def _run_inference(config: DictConfig, force: bool) -> None:
    from pcc.codecs.checkpoint import load_model
    from pcc.evaluation.infer import INFER_SETTINGS, run_inference
    from pcc.utils.threads import limit_threads

    settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    if unknown_names := settings.keys() - {*_RUN_SETTINGS, *INFER_SETTINGS}:
        raise PccError(
            f"infer has no setting {min(unknown_names)}; pass a codec's settings as +options.NAME=VALUE"
        )
    model = None
    if config.model is not None:
        model = load_model(str(config.model), device=config.device, sparse=config.sparse, coder=config.coder)
        _ = model.codec  # an invalid model fails once, not once for each cloud
    cloud_settings = {name: settings[name] for name in INFER_SETTINGS if name in settings}
    with limit_threads(config.threads):
        run_inference(model, Path(str(config.input)), _get_output_directory(), force=force, **cloud_settings)


def _run_benchmark(config: DictConfig, force: bool) -> None:
    from pcc.bench.run import run_suite

    run_suite(config, _get_output_directory(), force)


def _get_output_directory() -> Path:
    """Return `output_dir`, or in a multirun the job's subdirectory of it."""
    return Path(HydraConfig.get().runtime.output_dir)


PROGRAMS: dict[str, Callable[[DictConfig, bool], None]] = {
    "train": _run_training,
    "infer": _run_inference,
    "bench": _run_benchmark,
}


def _extract_force(arguments: list[str]) -> tuple[bool, list[str]]:
    """`force` stays out of the config, so that a saved config never carries permission to overwrite."""
    force, hydra_arguments = False, []
    for argument in arguments:
        name, _, value = argument.lstrip("+").partition("=")
        if argument == "--force":
            force = True
        elif name != "force":
            hydra_arguments.append(argument)
        elif value.lower() in ("true", "false"):
            force = value.lower() == "true"
        else:
            raise PccError(f"force must be true or false, not {value!r}")
    return force, hydra_arguments


def compose_config(program: str, overrides: list[str]) -> DictConfig:
    """Return the config that `program` would get from the Hydra `overrides`, plugins included."""
    Plugins.instance().register(_UserConfigSearchPath)
    with hydra.initialize_config_dir(str(get_resource_directory("conf"))):
        return hydra.compose(program, overrides)


def run_program(program: str, arguments: list[str]) -> None:
    """Run the Hydra `program`, "train", "infer" or "bench", with its command-line `arguments`."""
    force, arguments = _extract_force(arguments)
    if "output_dir=-" in arguments:
        raise PccError("output_dir=-: a directory cannot be written to standard output")
    command, sys.argv = sys.argv, [sys.argv[0], *arguments]  # Hydra reads them from here
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes it raise errors rather than print them
    Plugins.instance().register(_UserConfigSearchPath)

    def run_job(config: DictConfig) -> None:
        """Run one job. Invalid input fails only this job, and the rest of a sweep continues."""
        sys.argv, hydra_config = (
            command,
            HydraConfig.get(),
        )  # Lightning repeats the command to start further ranks
        try:
            if hydra_config.mode == RunMode.RUN and not hydra_config.launcher._target_.endswith(
                ".BasicLauncher"
            ):
                raise PccError("hydra/launcher needs --multirun, even for one job")
            PROGRAMS[program](config, force)
        except _INPUT_ERRORS as error:
            if hydra_config.mode == RunMode.RUN:
                failures.append(_format_error(error))
                return
            # The job may be in another process, from which Hydra returns only the first exception.
            print(message := f"job {hydra_config.job.num}: {_format_error(error)}", file=sys.stderr)
            raise PccError(message) from None

    failures: list[str] = []
    try:
        with protect_sweep_config(force):
            hydra.main(
                str(get_resource_directory("conf")), program, execution_whitelist=list_trusted_targets()
            )(run_job)()
    except Exception as error:
        is_launcher_error = type(error).__module__.partition(".")[0] in ("ray", "submitit")
        if not (is_launcher_error or isinstance(error, (*_INPUT_ERRORS, OSError))):
            raise
        failures.append(_format_error(error))
    if failures:
        raise PccError("\n".join(failures))


def _format_error(error: BaseException) -> str:
    if isinstance(error, MissingMandatoryValue):
        return f"this command needs a value for {error.full_key}="
    if isinstance(error.__cause__, PccError):
        return str(error.__cause__) if isinstance(error, HydraException) else str(error)
    if launcher := re.search(
        r"Could not \w+ 'hydra/launcher/(ray|submitit)(_local|_slurm|_aws)?'", str(error)
    ):
        return f"this launcher is an extra: pip install '.[{launcher[1]}]'"
    if untrusted := re.search(
        r"Target '([^'.]+)[^']*'.* is not in the Hydra execution whitelist", str(error)
    ):
        return (
            f"the config names code in {untrusted[1]}; "
            f"if you trust it, set PCC_TRUSTED_PACKAGES={untrusted[1]}"
        )
    return str(error).split("\nConfig search path")[0].strip()
