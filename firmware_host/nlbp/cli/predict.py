"""nlbp predict, and nlbp profile"""

import json
from pathlib import Path
from typing import Annotated

import typer

from nlbp_hdl.errors import NlbpError

from .engines import RuleName
from .options import AsJson, Baud, BoardName, Encoding, Overwrite, Port

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="The table's decimal mark.")]
Header = Annotated[
    str | None, typer.Option(metavar="yes|no", help="Whether the table's first row holds names.")
]
Separator = Annotated[
    str | None, typer.Option(metavar="CHARACTER|tab|space", help="What parts a row's cells.")
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="A workbook's sheet, or a file's variable.")
]
MissingCodes = Annotated[
    str | None,
    typer.Option(
        metavar="V[,V…]|none", help="Numbers that stand for no reading.", show_default="the run's"
    ),
]
Missing = Annotated[
    str | None,
    typer.Option(metavar="drop|fill", help="Leave out rows with missing values, or fill them in."),
]


def predict(
    folder: Folder,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORD|PICTURE]...", help="Words, running text, or pictures."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--input", help="A text file, a table, or images.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write the predictions as CSV, with the other columns.")
    ] = None,
    overwrite: Overwrite = False,
    outside: Annotated[
        str | None,
        typer.Option(
            metavar="refuse|clip",
            help="What to do with a row beyond the inputs' range.",
            show_default="mark it, and give it no value",
        ),
    ] = None,
    decimal: Decimal = None,
    header: Header = None,
    separator: Separator = None,
    sheet: Sheet = None,
    missing: Missing = None,
    missing_codes: MissingCodes = None,
    encoding: Encoding = None,
    ipa: Annotated[bool, typer.Option("--ipa", help="Give pronunciations in IPA too.")] = False,
    wav: Annotated[Path | None, typer.Option(help="Speak the words into this file.")] = None,
    backend: Annotated[
        str | None,
        typer.Option(
            help="rtl, board, fixed or float.", show_default="fixed, or float for its runs"
        ),
    ] = None,
    board: BoardName = None,
    port: Port = None,
    baud: Baud = None,
    as_json: AsJson = False,
) -> None:
    """Use a trained network on words, running text, a table or images."""
    from nlbp.common.notices import gathered_warnings
    from nlbp.common.replacing import Output, check_outputs
    from nlbp.common.writing import write_whole
    from nlbp.data.words.speech import SPEECH, speak
    from nlbp.predicting import prediction
    from nlbp.predicting.forms import PREDICTIONS, as_line, save
    from nlbp.runs.files import load_run
    from nlbp.tables import TableCoding

    if words and file:
        raise NlbpError("give words or --input, not both")
    for written in filter(None, (output, wav)):
        if file and written.is_file() and written.samefile(file):
            raise NlbpError(f"{written} is the input, and would be overwritten")
    purposes = (output, PREDICTIONS), (wav, SPEECH)
    check_outputs([Output(path, b"", purpose) for path, purpose in purposes if path], overwrite)
    handling = {"decimal": decimal, "header": header, "separator": separator, "sheet": sheet}
    handling |= {"encoding": encoding, "missing": missing, "missing_codes": missing_codes}
    with gathered_warnings() as warnings:
        run = load_run(folder)
        coding = run.coding
        if isinstance(coding, TableCoding) and (wav or not (file or (words and coding.pixels))):
            what = "images: name them" if coding.pixels else "a table: name one"
            raise NlbpError(f"this network predicts from {what} with --input, and no --wav")
        predictions, beside = prediction.predicted(
            run,
            file or words or [],
            prediction.hardware_for(run, backend and backend.lower(), board, port, baud),
            handling,
            outside and outside.lower(),
            ipa=ipa,
            keep=bool(output),
        )
        sound = speak(prediction.entries_of(predictions)) if wav else b""
    if output:
        save(output, predictions, beside)
    if wav:
        write_whole(wav, sound)
    if as_json:
        typer.echo(json.dumps({"predictions": predictions, "warnings": warnings}))
    elif not output:
        typer.echo("\n".join(map(as_line, predictions)))


def profile(
    folder: Folder,
    data: Annotated[Path | None, typer.Option(help="Use this file for the run's data.")] = None,
    targets: Annotated[Path | None, typer.Option(help="A file of its targets.")] = None,
    decimal: Decimal = None,
    header: Header = None,
    separator: Separator = None,
    sheet: Sheet = None,
    missing: Missing = None,
    missing_codes: MissingCodes = None,
    encoding: Encoding = None,
    rule: RuleName = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Plot each layer's values against their fixed-point ranges, and say what to change."""
    from nlbp.training import profiling

    found = profiling.profile(
        folder,
        data,
        rule=rule,
        overwrite=overwrite,
        decimal=decimal,
        header=header,
        separator=separator,
        sheet=sheet,
        targets=targets,
        missing=missing,
        missing_codes=missing_codes,
        encoding=encoding,
    )
    if as_json:
        typer.echo(json.dumps(found))
        return
    for number, layer in enumerate(found["layers"]):
        shares = ", ".join(f"{name} {share:.1%}" for name, share in layer["saturated"].items())
        typer.echo(
            f"layer {number}: saturated {shares}; {layer['zero_updates']:.0%} of updates round to "
            f"zero, which is {layer['lost_change']:.1%} of the change"
        )
    typer.echo("\n".join(found["advice"]) or "nothing needs to change")
    typer.echo(f"plot: {found['plot']}")
