"""From labelled images to a finished run."""

import os
import shlex
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from pydantic import ValidationError

from tilegate.datasets.labelled import read_labelled
from tilegate.errors import InputError
from tilegate.files.settings import explain
from tilegate.networks.mil import MilNetwork
from tilegate.system.progress import console
from tilegate_training import run as files
from tilegate_training.loop import Loop
from tilegate_training.prepare import prepare, require_all_categories, require_free
from tilegate_training.pretrained import RANDOM, default_source, freeze_first_stage, load_pretrained
from tilegate_training.recipe import RECIPES
from tilegate_training.run import Run, RunConfig

_BARRIER_TIMEOUT = timedelta(hours=12)
"""The other processes wait this long while the first reads the images."""


def train(data: Path, out: Path, *, resume: bool = False, **settings: Any) -> Run:
    """Train into the folder `out`. The `settings` are fields of `RunConfig`.

    With `resume`, an existing run continues with its own settings and pictures.
    """
    accelerator = _accelerator()
    settings["data"] = data.resolve()
    resuming = resume and (out / files.CONFIG).exists()
    if resuming:
        run = Run(out, _resumed_config(Run.open(out), settings))
    else:
        run = Run(out, _new_config(settings))
        require_free(out)
        examples = read_labelled(run.config.data, run.config.categories).examples
        require_all_categories(run.config, examples)

    torch.manual_seed(run.config.seed)
    network = MilNetwork(run.config.options)
    recipe = RECIPES[run.config.recipe]
    if run.config.pretrained == RANDOM:
        recipe = recipe.for_random_weights()
    elif not (out / files.LAST).exists():
        load_pretrained(network, run.config.pretrained)
    if recipe.freeze_first_stage:
        freeze_first_stage(network)

    accelerator.wait_for_everyone()  # so that no process finds a half-written folder
    if accelerator.is_main_process:
        if resuming:
            run.save_config()
        else:
            prepare(run, examples)
    accelerator.wait_for_everyone()
    Loop(run, network, recipe, accelerator).finish()
    if accelerator.is_main_process:
        console.print(f"Finished. Next: tilegate export {shlex.quote(str(out))} --out BUNDLE")
    accelerator.end_training()
    return run


def _accelerator() -> Accelerator:
    has_gpu = torch.cuda.is_available()
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION")
    if precision is None and has_gpu:
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return Accelerator(
        cpu=not has_gpu,
        mixed_precision=precision,
        kwargs_handlers=[
            InitProcessGroupKwargs(timeout=_BARRIER_TIMEOUT),
            # The backbone has no gradients while only the head trains.
            DistributedDataParallelKwargs(find_unused_parameters=True),
        ],
    )


def _validated(fields: Mapping[str, Any]) -> RunConfig:
    try:
        return RunConfig.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error, RunConfig)) from error


def _new_config(settings: Mapping[str, Any]) -> RunConfig:
    draft = _validated({"pretrained": RANDOM, "epochs": 1, **settings})
    defaults = {"pretrained": default_source(draft.depth), "epochs": RECIPES[draft.recipe].epochs}
    return _validated({**defaults, **settings})


def _resumed_config(run: Run, settings: Mapping[str, Any]) -> RunConfig:
    """The run's config. Only the number of epochs may change."""
    config = _validated({**dict(run.config), **settings})
    for name, value in run.config:
        if name != "epochs" and getattr(config, name) != value:
            was = "other categories" if name == "categories" else f"{name} {value}"
            raise InputError(f"{run.folder} was started with {was}, which resuming cannot change")
    return config
