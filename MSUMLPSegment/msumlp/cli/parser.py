"""The command line's grammar."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from msumlp import __version__
from msumlp.networks.registry import TRAINABLE


def _pair(text: str) -> tuple[str, str]:
    left, _, right = (part.strip() for part in text.partition("="))
    if not (left and right):
        raise ArgumentTypeError(f"'{text}' should look like OLD=NEW")
    return left, right


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "msumlp", description="Segment scans with MS-UMLP and ACC-UNet, correct the results, and train."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, summary: str, *shared: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(handler=handler)
        for option in shared:
            sub.add_argument(option, **SHARED_OPTIONS[option])  # type: ignore[arg-type]
        return sub

    demo = command("demo", "demo:demo", "Segment a sample, print its volumes and write a preview.", "--device")
    demo.add_argument("-o", "--output", type=Path, default=Path("msumlp-demo"), help="a folder (default: msumlp-demo)")

    reading = ("--device", "--roi", "--force", "--series", "--pixel-mm")
    segment = command("segment", "segment:segment", "Segment a scan or a folder of scans.", *reading, "--mirror")
    segment.add_argument(
        "input", nargs="+", type=Path, help="a file, a DICOM folder or a folder of scans; one per channel"
    )
    segment.add_argument("-m", "--model", required=True, help=MODEL_HELP)
    segment.add_argument(
        "-o", "--output", required=True, type=Path, help=f"{OUTPUT_HELP}; a folder for a folder of scans"
    )

    correct = command("correct", "correct:correct", "Correct a segmentation from clicks and scribbles.", *reading)
    correct.add_argument("input", nargs="+", type=Path, help="the scan; one per channel")
    correct.add_argument("segmentation", type=Path, help="its label map or .seg.nrrd")
    correct.add_argument("-m", "--model", help=f"{MODEL_HELP}; without one, the image alone guides the fix")
    correct.add_argument("-o", "--output", required=True, type=Path, help=OUTPUT_HELP)
    correct.add_argument(
        "--points", type=Path, help="markups whose points are labelled with segment names or 'background'"
    )
    correct.add_argument("--include", type=Path, help="markups whose points all belong to --segment")
    correct.add_argument("--exclude", type=Path, help="markups whose points do not belong to --segment")
    correct.add_argument("--segment", metavar="NAME")

    sparse = "--ignore-unlabelled-slices"
    check = command("check", "datasets:check", "Report every problem of a dataset, by case.", "--json", sparse)
    check.add_argument("dataset", type=Path)

    train = command("train", "train:train", "Train or fine-tune a model in the time you have.", "--device", sparse)
    train.add_argument("dataset", type=Path)
    train.add_argument("-o", "--output", required=True, type=Path, help="the new model's folder")
    train.add_argument("--network", choices=TRAINABLE, help="default: ms-umlp for volumes, acc-unet for pictures")
    train.add_argument("--from", dest="start", metavar="MODEL", help="the model to fine-tune")
    train.add_argument("--minutes", type=float, help="wall time of the whole command (default: 30, or the recipe's)")
    train.add_argument("--steps", type=int, help="train for this many steps, for a repeatable run")
    train.add_argument(
        "--resume", action="store_true", help="go on with the unfinished run in the output folder, if any"
    )
    train.add_argument("--recipe", help="a recipe's name or JSON file")
    train.add_argument("--label", type=_pair, action="append", default=[], metavar="VALUE=NAME", help="name a label")
    train.add_argument(
        "--rename",
        type=_pair,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="a starting model's label under its new name",
    )
    train.add_argument("--folds", type=int, metavar="K", help="K-fold cross-validation; the folds share the minutes")
    train.add_argument("--report", type=Path, metavar="DIR", help="write the validation's CSV, JSON and HTML here")
    train.add_argument("--seed", type=int, default=0)

    evaluate = command(
        "evaluate", "datasets:evaluate", "Score a model on labelled cases.", "--device", "--json", "--mirror", sparse
    )
    evaluate.add_argument("dataset", type=Path)
    evaluate.add_argument("-m", "--model", required=True, help=MODEL_HELP)
    evaluate.add_argument("--report", type=Path, metavar="DIR", help="write CSV, JSON and HTML here")

    command("devices", "models:devices", "List the devices, each proved by a small computation.", "--json")
    actions = command("models", "models:models", "List, add, export or remove models.", "--json").add_subparsers(
        metavar="ACTION"
    )
    add = actions.add_parser("add", help="install a model")
    add.add_argument("source", help="a folder, a zip, a URL, or hf:OWNER/REPOSITORY[@REVISION]")
    add.add_argument("--sha256", help="the checksum of the zip or, from a folder or the hub, of weights.safetensors")
    add.add_argument("--name")
    add.set_defaults(handler="models:add")
    export = actions.add_parser("export", help="write a model as one zip")
    export.add_argument("model", help=MODEL_HELP)
    export.add_argument("zip", type=Path)
    export.set_defaults(handler="models:export")
    remove = actions.add_parser("remove", help="remove an installed model")
    remove.add_argument("name")
    remove.set_defaults(handler="models:remove")
    return parser


MODEL_HELP = "a model's name, folder or zip"
OUTPUT_HELP = ".seg.nrrd, .nii.gz, .nii, .nrrd, .mha, .png, .tif, or .dcm for DICOM SEG"
SHARED_OPTIONS = {
    "--device": {"default": "auto", "help": "auto, cpu, cuda:N or mps"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--roi": {"type": Path, "help": "a Slicer ROI (.mrk.json) to work within"},
    "--force": {"action": "store_true", "help": "run a scan that does not look like the model's kind"},
    "--series": {"type": int, "metavar": "NUMBER", "help": "the DICOM series, where a folder has several"},
    "--pixel-mm": {"type": float, "metavar": "MM", "help": "the pixel size of a picture"},
    "--mirror": {"action": "store_true", "help": "average over mirrored copies: slower, a little more accurate"},
    "--ignore-unlabelled-slices": {
        "action": "store_true",
        "help": "take slices with no label as unknown, not as background",
    },
}
