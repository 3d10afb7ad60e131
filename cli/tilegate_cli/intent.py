"""`tilegate train-intent`: fit the intent hierarchy on a user's labels."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import ImageError, InputError
from tilegate.runtimes.targets import Target
from tilegate_cli import options
from tilegate_cli.console import say, say_skipped
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_training.intent import HeldOut

commands = typer.Typer()


class RecipeName(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    DIRECT = "direct"
    TRUE_ATTRIBUTES = "true-attributes"
    TRUE_MOODS = "true-moods"


@commands.command()
def train_intent(
    bundle: Annotated[str | None, typer.Argument(help=options.BUNDLE_HELP)] = None,
    labels: Annotated[Path | None, typer.Argument(help="A filled-in sheet.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="The folder to write.")] = None,
    recipe: Annotated[
        RecipeName, typer.Option(help="The two that start from true labels are only measured.")
    ] = RecipeName.DEFAULT,
    blank_sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Only write an empty sheet with the allowed values."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="List these files in the empty sheet.")
    ] = None,
    target: options.TargetOption = Target.CPU,
    as_json: options.JsonOption = False,
) -> None:
    """Give a bundle an intent head: features to attributes, moods and intent."""
    if blank_sheet and not (bundle or out):
        _write_blank(blank_sheet, images)
        return
    if not (bundle and labels) or blank_sheet or images:
        raise InputError(
            "give BUNDLE LABELS.csv --out BUNDLE, or --blank-sheet FILE [--images DIR]"
        )

    from tilegate import Moderator
    from tilegate.bundle import Bundle
    from tilegate.bundle.writing import check_bundle_output
    from tilegate_training.intent import RECIPES, cross_validate
    from tilegate_training.intent.for_bundle import train_for_bundle
    from tilegate_training.intent.sheet import read_intent_sheet

    given = RECIPES[recipe].given
    if given and out:
        raise InputError(f"--recipe {recipe} cannot be served, so leave out --out")
    sheet = read_intent_sheet(labels)
    if sheet.ignored_columns:
        say(f"Ignored these columns: {', '.join(sheet.ignored_columns)}")
    if sheet.without_intent:
        say(f"Rows left out for want of an intent: {sheet.without_intent}")
    if given:
        inputs = sheet.labels.numbers(given)
        _print_figures(cross_validate(inputs, sheet.labels, RECIPES[recipe]), as_json)
        return
    if not out:
        raise InputError("give --out, the bundle to write")
    folder = options.named_bundle(bundle)
    check_bundle_output(out, new_head_for=Bundle.open(folder, verify=False))
    with Moderator(folder, target=target) as moderator:
        trained = train_for_bundle(moderator, sheet, recipe, out)
    say_skipped(trained.skipped)
    _print_figures(trained.held_out, as_json)
    limit = moderator.policy.review_intent
    raised, yes = trained.held_out.scores > limit, trained.held_out.labels.yes
    say(
        f"Wrote {out}. Its policy has review_intent = {limit:g}, which {raised[yes].sum()} of "
        f"{yes.sum()} yes pictures and {raised[~yes].sum()} of {(~yes).sum()} others exceeded."
    )


def _write_blank(sheet: Path, images: Path | None) -> None:
    from tilegate.datasets.sheets import path_cell
    from tilegate.files.inputs import find_files
    from tilegate.files.outputs import check_file
    from tilegate_training.intent.sheet import write_blank_sheet

    check_file(sheet)
    if images and not images.is_dir():
        raise InputError(f"{images} is not a folder")
    cells = []
    for path in find_files([images] if images else []):
        try:
            cells.append(path_cell(Path(path), sheet))
        except ImageError as error:
            say(f"Skipped {path}: {error}")
    write_blank_sheet(sheet, cells)
    say(f"Wrote {sheet}. Only path and intent are required; leave empty what you do not know.")


def _print_figures(held_out: "HeldOut", as_json: bool) -> None:
    figures = {"cross_validated": held_out.figures, **held_out.baselines}
    layers = {name: held_out.agreements(name) for name in held_out.answers if name != "intent"}
    sizes = {"images": len(held_out.labels), "folds": len(set(held_out.folds))}
    if as_json:
        print(json.dumps({**sizes, **figures, **layers}, default=vars))
        return
    print(
        "{images} images in {folds} folds, grouped by person where one is named\n".format(**sizes)
    )
    print_table(
        ("yes against the rest", "accuracy", "F-measure", "sensitivity", "specificity", "AUC"),
        ((name.replace("_", " "), *vars(row).values()) for name, row in figures.items()),
    )
    for layer, agreements in layers.items():
        rows = [
            (name, found.accuracy, found.majority, "yes" if found.beats_majority else "no")
            for name, found in agreements.items()
        ]
        if rows:
            print_table((layer, "accuracy", "majority", "shown in verdicts"), rows)
