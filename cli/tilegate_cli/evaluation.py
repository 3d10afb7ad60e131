"""`tilegate evaluate`, `calibrate` and `label`: a bundle run over a user's own images."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError
from tilegate.runtimes.targets import Target
from tilegate_cli import options
from tilegate_cli.console import say, say_skipped
from tilegate_cli.interrupts import exit_on_interrupt
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_evaluation.evaluation import Evaluation

commands = typer.Typer()
BundleArgument = Annotated[str, typer.Argument(help=options.BUNDLE_HELP)]


@commands.command()
def evaluate(
    bundle: BundleArgument,
    data: options.DataArgument,
    policy: options.PolicyOption = None,
    profile: options.ProfileOption = None,
    target: options.TargetOption = Target.CPU,
    as_json: options.JsonOption = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page with curves and mistakes."),
    ] = None,
) -> None:
    """Measure a bundle on labelled images, videos and PDFs."""
    from tilegate import Moderator
    from tilegate.datasets.labelled import read_labelled
    from tilegate.files.outputs import check_file
    from tilegate_cli.pages import thumbnails, write_page
    from tilegate_evaluation import evaluation

    if report:
        check_file(report)
    with Moderator(options.named_bundle(bundle), policy, target) as moderator:
        labelled = read_labelled(data, moderator.bundle.manifest.categories)
        with exit_on_interrupt():
            result = evaluation.evaluate(moderator, labelled, profile)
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
    data: options.DataArgument,
    out: Annotated[Path, typer.Option(metavar="POLICY.toml", help="A new policy, or one to edit.")],
    false_block_rate: Annotated[
        str, typer.Option(metavar="RATE", help="The share of safe images that may be blocked.")
    ] = "1%",
    policy: options.PolicyOption = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Calibrate this profile of the policy.")
    ] = None,
    target: options.TargetOption = Target.CPU,
) -> None:
    """Fit the temperature, and write a policy for a false-block rate."""
    from tilegate import Moderator
    from tilegate.bundle import Bundle
    from tilegate.datasets.labelled import read_labelled
    from tilegate_evaluation import calibration

    rate, folder = _rate(false_block_rate.strip()), options.named_bundle(bundle)
    base = calibration.starting_policy(Bundle.open(folder, verify=False), policy, profile, out)
    with Moderator(folder, base, target) as moderator:
        labelled = read_labelled(data, moderator.bundle.manifest.categories)
        with exit_on_interrupt():
            result = calibration.calibrate(moderator, labelled, rate, profile)
    say_skipped(result.skipped)
    if not result.temperature_fitted:
        say("Every image is safe, so the temperature was not fitted and recall is unknown.")
    calibration.save(result.rules, profile, base, policy, out)
    print(f"temperature {result.rules.temperature:g}, block at risk {result.rules.block_risk:g}\n")
    print_table(
        ("of these images", "blocked", "flagged"),
        [
            ("safe", result.blocked.false_positive_rate, result.flagged.false_positive_rate),
            ("unsafe", result.blocked.recall, result.flagged.recall),
        ],
    )
    if profile is None and base.profiles:
        say("Profiles take these keys unless they set their own. Calibrate each with --profile.")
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
    from tilegate.files.inputs import find_files
    from tilegate.files.outputs import check_file
    from tilegate_evaluation.labelling import categories_beside, draft_labels

    check_file(out)
    categories = categories_beside(out)
    check_file(categories)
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
