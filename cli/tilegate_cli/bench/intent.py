"""`tilegate bench intent`: the intent paper's tables, ours beside the published ones."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate_cli import options
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_benchmarks.intent import Results
    from tilegate_benchmarks.intent_published import Published
    from tilegate_training.intent import Figures

commands = typer.Typer()


@commands.command()
def intent(
    file: Annotated[Path, typer.Argument(help="An .npz of features and labels.")],
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An array of features. Repeatable; by default all."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides the folds.")] = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Cross-validate the intent hierarchy and the paper's variants."""
    from tilegate_benchmarks.intent import reproduce, to_dict

    results = reproduce(file, features or (), seed)
    if as_json:
        print(json.dumps(to_dict(results)))
    else:
        _print_tables(results)


@commands.command()
def intent_speed(
    pictures: Annotated[int, typer.Option(min=50, help="To fit the SVMs on.")] = 1000,
    width: Annotated[int, typer.Option(min=1, help="Features. The starter has 768.")] = 768,
) -> None:
    """Time the intent stage for one image."""
    from tilegate_benchmarks.intent_speed import stage_times_ms

    median, slowest = stage_times_ms(pictures, width)
    print(f"median {median:.3f} ms, 99th percentile {slowest:.3f} ms")


def _print_tables(results: "Results") -> None:
    from tilegate_benchmarks import intent_published as published

    first = next(iter(results.values()))
    measured = [
        (features, name, recipes[name], published.BY_FEATURES.get((features, name)))
        for features, recipes in results.items()
        for name in ("direct", "paper", "default")
    ] + [("-", name, first[name], theirs) for name, theirs in published.BY_TRUE_LABELS.items()]
    rows = [
        (features, name, *_beside(ours.figures, theirs), ours.three_way_accuracy)
        for features, name, ours, theirs in measured
    ] + [
        ("-", name, *_beside(ours, None), None) for name, ours in first["default"].baselines.items()
    ]
    columns = ("accuracy", "F-measure", "sensitivity", "specificity", "AUC", "three-way accuracy")
    print("In brackets: as published, on the paper's 1,146 pictures.\n")
    print_table(("features", "recipe", *columns), rows)

    features = "fc7" if "fc7" in results else next(iter(results))
    for layer in ("moods", "attributes"):
        paper, default = (
            results[features][name].agreements(layer) for name in ("paper", "default")
        )
        print_table(
            (f"{layer} from {features}", "majority", "paper", "default"),
            ((n, paper[n].majority, paper[n].accuracy, default[n].accuracy) for n in paper),
        )
    if features == "fc7":
        print("Published for the moods, in this order:", *published.FC7_MOODS)
        print("Published for the attributes, in an order of its own:", *published.FC7_ATTRIBUTES)


def _beside(ours: "Figures", published: "Published | None") -> list[str]:
    theirs = published._asdict() if published else {}
    return [
        f"{value:.3f} ({theirs[name]:.2f})" if name in theirs else f"{value:.3f}"
        for name, value in vars(ours).items()
    ]
