"""`tilegate evaluate`, `calibrate` and `label`: a bundle run over a user's own images."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError
from tilegate.target import Target
from tilegate_cli import options
from tilegate_cli.console import say
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_training.assess.evaluation import Evaluation
    from tilegate_training.assess.running import Skipped

commands = typer.Typer()
BUNDLE_HELP = "A bundle's folder, or the word starter."
BundleArgument = Annotated[str, typer.Argument(help=BUNDLE_HELP)]
DataArgument = Annotated[
    Path, typer.Argument(help="A folder for each category, or a CSV with path and label.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def named_bundle(name: str) -> Path:
    is_starter = name == "starter" and not Path(name).exists()
    return options.bundle_or_starter(None) if is_starter else Path(name)


def check_output(path: Path, *, replace: bool = True) -> None:
    """Fail before the long work and not after it."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not replace:
        raise InputError(f"{path} exists and may hold your own work; move it or name another file")


def say_skipped(skipped: "Iterable[Skipped]") -> None:
    for file in skipped:
        say(f"Skipped {file.path}: {file.message}")


@commands.command()
def evaluate(
    bundle: BundleArgument,
    data: DataArgument,
    policy: options.PolicyOption = None,
    target: options.TargetOption = Target.CPU,
    as_json: JsonOption = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page with curves and mistakes."),
    ] = None,
) -> None:
    """Measure a bundle on labelled images."""
    from tilegate import Moderator
    from tilegate_cli.pages import thumbnails, write_page
    from tilegate_training.assess import evaluation
    from tilegate_training.data import read_labelled

    if report:
        check_output(report)
    with Moderator(named_bundle(bundle), policy, target) as moderator:
        labelled = read_labelled(data, moderator.bundle.manifest.categories)
        result = evaluation.evaluate(moderator, labelled)
    say_skipped(result.skipped)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        _print_evaluation(result)
    if report:
        pictures = thumbnails([(mistake.path, mistake.verdict) for mistake in result.mistakes])
        mistakes = zip(result.mistakes, pictures, strict=True)
        write_page(report, "evaluation.html", result=result, mistakes=mistakes)
        say(f"Wrote {report}")


def _print_evaluation(result: "Evaluation") -> None:
    print(f"{result.images} images, with 95% intervals in brackets\n")
    rules = [vars(rule) for rule in (result.paper, result.blocked, result.flagged)]
    print_table(
        ("unsafe against safe", "paper's rule", "blocked", "flagged"),
        ((name.replace("_", " "), *(rule[name] for rule in rules)) for name in rules[0]),
    )
    print_table(
        ("category", "images", "precision", "recall"),
        ((name, *vars(figures).values()) for name, figures in result.categories.items()),
    )
    print(f"{len(result.categories)}-way accuracy: {result.category_accuracy}")
    if curves := result.curves:
        print(f"ROC AUC: {curves.roc_auc:.3f}, average precision: {curves.average_precision:.3f}")


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 1e-9 <= rate < 1:
        raise InputError(f"--false-block-rate {text}: give a share such as 0.01 or 1%")
    return rate


@commands.command()
def calibrate(
    bundle: BundleArgument,
    data: DataArgument,
    out: Annotated[Path, typer.Option(metavar="POLICY.toml", help="The policy to write.")],
    false_block_rate: Annotated[
        str, typer.Option(metavar="RATE", help="The share of safe images that may be blocked.")
    ] = "1%",
    policy: options.PolicyOption = None,
    target: options.TargetOption = Target.CPU,
) -> None:
    """Fit the temperature, and write a policy for a false-block rate."""
    from tilegate import Moderator
    from tilegate_training.assess import calibration
    from tilegate_training.data import read_labelled

    rate = _rate(false_block_rate.strip())
    check_output(out)
    with Moderator(named_bundle(bundle), policy, target) as moderator:
        labelled = read_labelled(data, moderator.bundle.manifest.categories)
        result = calibration.calibrate(moderator, labelled, rate)
    say_skipped(result.skipped)
    if not result.temperature_fitted:
        say("Every image is safe, so the temperature was not fitted and recall is unknown.")
    out.write_text(result.policy.to_toml(), encoding="utf-8")
    print(
        f"temperature {result.policy.temperature:g}, block at risk {result.policy.block_risk:g}\n"
    )
    print_table(
        ("of these images", "blocked", "flagged"),
        [
            ("safe", result.blocked.false_positive_rate, result.flagged.false_positive_rate),
            ("unsafe", result.blocked.recall, result.flagged.recall),
        ],
    )
    say(f"Wrote {out}. Give it to scan or serve with --policy.")


@commands.command()
def label(
    folder: Annotated[Path, typer.Argument(help="Unlabelled images, searched recursively.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The sheet to write.")] = Path(
        "labels.csv"
    ),
    model: options.ModelOption = None,
    policy: options.PolicyOption = None,
    target: options.TargetOption = Target.CPU,
) -> None:
    """Draft labels for your images, the least certain first, to correct and train on."""
    from tilegate import Moderator
    from tilegate.files import find_files
    from tilegate_training.assess.labelling import categories_beside, draft_labels

    check_output(out, replace=False)
    categories = categories_beside(out)
    check_output(categories, replace=False)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    with Moderator(options.bundle_or_starter(model), policy, target) as moderator:
        draft = draft_labels(moderator, [Path(path) for path in find_files([folder])], out)
    say_skipped(draft.skipped)
    print_table(("label", "images"), draft.counts.items())
    if 0 in draft.counts.values():
        say(f"Labels with no image are commented out in {categories}. Restore any that you use.")
    train = shlex.join(["tilegate", "train", str(out), "--categories", str(categories)])
    say(f"Wrote {out}. Correct its labels from the top, then run: {train} --out RUN")
