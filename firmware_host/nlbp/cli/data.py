"""`nlbp data`: get and make lexicons."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nlbp_hdl.errors import NlbpError

from .options import AsJson, Encoding, Overwrite

app = typer.Typer(help="Fetch the NETtalk corpus, or make a lexicon.", no_args_is_help=True)


@app.command()
def fetch(
    out: Annotated[Path, typer.Option(help="The file, or a folder for it.")] = Path("nettalk.data"),
    url: Annotated[str | None, typer.Option(help="A mirror of nettalk.data.")] = None,
    as_json: AsJson = False,
) -> None:
    """Download the NETtalk corpus, check its hash and show its licence (non-commercial)."""
    from nlbp.data.words.fetch import CORPUS_SHA256, CORPUS_URL, fetch_corpus

    path = out / "nettalk.data" if out.is_dir() else out
    licence = fetch_corpus(path, url or CORPUS_URL, CORPUS_SHA256)
    if as_json:
        print(json.dumps({"path": str(path), "sha256": CORPUS_SHA256, "licence": licence}))
    else:
        print(f"{licence}\n\nThe corpus is in {path}. Train on it with: nlbp train --data {path}")


@app.command()
def align(
    file: Annotated[Path, typer.Argument(help="Lines such as `cat K AE1 T`.")],
    out: Annotated[
        Path | None, typer.Option(help="The lexicon to write.", show_default="FILE's stem + .data")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", "--force", help="Replace an existing file.")
    ] = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Turn a dictionary in CMUdict's format into a lexicon for --data."""
    from nlbp.common.notices import gathered_warnings
    from nlbp.common.replacing import Purpose
    from nlbp.data.words.align import align_file
    from nlbp.data.words.lexicon import write_lexicon

    out = out or Path(f"{file.stem}.data")
    if out.exists() and out.samefile(file):
        raise NlbpError(f"the lexicon would replace {file}: choose another --out")
    # Users write lexicons too, and nothing tells theirs from ours.
    Purpose("to be replaced unasked", lambda _: False).check(out, overwrite)
    with gathered_warnings() as warnings:
        entries, skipped = align_file(file, encoding)
    write_lexicon(out, entries)
    if as_json:
        found = {"path": str(out), "words": len(entries), "skipped": skipped, "warnings": warnings}
        print(json.dumps(found))
    else:
        print(f"Wrote {len(entries):,} words to {out}")


@app.command(hidden=True)
def rebuild(
    cmudict: Annotated[Path, typer.Argument(help="cmudict.dict")],
    scowl: Annotated[Path, typer.Argument(help="The folder of SCOWL's word lists.")],
    out: Annotated[Path, typer.Option(help="The lexicon to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Make the embedded lexicon again from its sources."""
    from nlbp.data.words.embed import rebuild_lexicon

    print(f"Wrote {len(rebuild_lexicon(cmudict, scowl, out, overwrite)):,} words to {out}")
