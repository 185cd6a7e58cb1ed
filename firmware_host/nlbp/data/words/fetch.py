"""Download the NETtalk corpus, which its licence keeps out of this package."""

import tempfile
from itertools import takewhile
from pathlib import Path

import pooch

from nlbp.common.writing import write_whole
from nlbp_hdl.errors import NlbpError

from .lexicon import read_lines

CORPUS_URL = (
    "https://archive.ics.uci.edu/ml/machine-learning-databases/undocumented/"
    "connectionist-bench/nettalk/nettalk.data"
)
CORPUS_SHA256 = "bf5628ee4368e5348e22189a9e2236bf86853363dd5832d07f6d7223b614f8ab"


def fetch_corpus(path: Path, url: str = CORPUS_URL, sha256: str = CORPUS_SHA256) -> str:
    """Put the corpus at `path`, unless it is there already. Returns its licence notice."""
    if path.exists():
        if pooch.file_hash(str(path)) != sha256.lower():
            raise NlbpError(
                f"{path} exists and is not the corpus: move it, or choose another --out"
            )
    elif not url.lower().startswith(("http://", "https://")):
        raise NlbpError(f"{url!r} is not an http or https address")
    else:
        write_whole(path, _download(url, sha256))
    notice = takewhile(lambda line: not line.startswith("---"), read_lines(path))
    return "\n".join(line.strip() for line in notice).strip()


def _download(url: str, sha256: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        try:
            found = pooch.retrieve(url, f"sha256:{sha256}", fname="nettalk.data", path=folder)
        except OSError as error:
            raise NlbpError(f"cannot download {url} (--url takes a mirror): {error}") from None
        except ValueError:
            raise NlbpError(f"{url} is not the corpus: its SHA-256 is not {sha256}") from None
        return Path(found).read_bytes()
