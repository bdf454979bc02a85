"""What every embedder takes and gives, and opening one by name."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from streamproc.errors import UserError
from streamproc.kernels.arrays import Bools, Singles

DEFAULT_EMBEDDER = "minilm"


class Embedded(NamedTuple):
    vectors: Singles  # never zero; only their directions count
    captions: Sequence[str]  # what to keep of each text, for keywords
    truncated: Bools  # only the text's beginning was read


class Embedder(Protocol):
    """A text's vector depends on that text alone. Any thread may use it."""

    dimensions: int
    fingerprint: str  # differs whenever vectors would

    def embed(self, texts: Sequence[str]) -> Embedded:
        """No text may be blank."""


def open_embedder(name: str, fingerprint: str | None = None) -> Embedder:
    """May download a model. Raises UserError, also if it no longer has the `fingerprint` that points were made with."""
    embedder = _by_name(name)
    if fingerprint not in (None, embedder.fingerprint):
        raise UserError(
            f"the stored points were embedded by a model with the fingerprint {fingerprint}, but {name} has "
            f"{embedder.fingerprint}. Restore the model's files, or start afresh"
        )
    return embedder


def _by_name(name: str) -> Embedder:
    """Imports on demand, as numba and ONNX Runtime are slow to load."""
    if name == "chars":
        from streamproc.encoders.chars import CharEmbedder

        return CharEmbedder()
    if name == "log":
        from streamproc.encoders.log.embedder import LogEmbedder

        return LogEmbedder()
    try:
        from streamproc.encoders.sentences.embedder import SentenceEmbedder
    except ModuleNotFoundError as error:
        raise UserError(
            f'the embedder {name} needs {error.name}: pip install ".[text]" in a clone. chars and log need nothing more'
        ) from error
    return SentenceEmbedder(name)
