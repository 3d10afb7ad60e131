"""`tilegate train`: fit SE-ResNet-MIL to labelled images."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tilegate_cli import options

commands = typer.Typer()

# Each setting defaults to None, so that resuming can tell those that the user gave.
Categories = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file. Default: the paper's seven.")
]
Depth = Annotated[
    int | None,
    typer.Option(metavar="N", help="ResNet 18, 50, 101 or 152 (default), or 16 for VGG-16."),
]
Pretrained = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="A timm name, a .safetensors file, or none. Default: ImageNet's for the depth.",
    ),
]
Epochs = Annotated[
    int | None, typer.Option(metavar="N", help="Default: 8, or 150 in the paper's recipe.")
]
BatchSize = Annotated[
    int | None, typer.Option(metavar="N", help="Images a step in each process. Default: 16.")
]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="For the split and the training. Default: 0.")
]


def given(categories: Path | None, **settings: object) -> dict[str, Any]:
    from tilegate.decision.categories import load_categories

    settings["categories"] = load_categories(categories) if categories else None
    return {name: value for name, value in settings.items() if value is not None}


@commands.command()
def train(
    data: options.DataArgument,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    categories: Categories = None,
    depth: Depth = None,
    pretrained: Pretrained = None,
    epochs: Epochs = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="default|paper", help="The optimiser and the loss.")
    ] = None,
    se: Annotated[
        bool | None, typer.Option("--se/--no-se", help="Squeeze-and-excitation. Default: on.")
    ] = None,
    pooling: Annotated[
        str | None, typer.Option(metavar="attention|max|average", help="Default: attention.")
    ] = None,
    binary: Annotated[
        bool | None, typer.Option("--binary", help="Learn only safe against unsafe.")
    ] = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the run's last finished epoch.")
    ] = False,
) -> None:
    """Train SE-ResNet-MIL on your own images."""
    settings = given(
        categories,
        depth=depth,
        pretrained=pretrained,
        epochs=epochs,
        recipe=recipe,
        se=se,
        pooling=pooling,
        binary=binary,
        batch_size=batch_size,
        seed=seed,
    )
    from tilegate_training.train import train

    train(data, out, resume=resume, **settings)
