"""`tilegate bench ablation`: what each part of SE-ResNet-MIL is worth on a user's images."""

from pathlib import Path
from typing import Annotated

import typer

from tilegate_cli import options, training
from tilegate_cli.tables import print_table

commands = typer.Typer()


@commands.command()
def ablation(
    data: options.DataArgument,
    test: Annotated[Path, typer.Argument(help="Other images, labelled in the same way.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one run for each variant.")],
    categories: training.Categories = None,
    depth: training.Depth = None,
    pretrained: training.Pretrained = None,
    epochs: training.Epochs = None,
    batch_size: training.BatchSize = None,
    seed: training.Seed = None,
) -> None:
    """Train with and without SE, attention and fine labels."""
    from tilegate_benchmarks.ablation import ablate

    settings = training.given(
        categories,
        depth=depth,
        pretrained=pretrained,
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
    )
    print_table(
        ("variant", "accuracy", "p", "F1", "AUC", "by category", "p", "paper's accuracy", "F1"),
        (
            (
                result.variant.name,
                result.accuracy,
                result.accuracy_p,
                result.f1,
                result.auc,
                result.category_accuracy,
                result.category_accuracy_p,
                result.variant.published_accuracy,
                result.variant.published_f1,
            )
            for result in ablate(data, test, out, **settings)
        ),
    )
    print("p: McNemar's test against the full model. The paper's figures are on its own images.")
