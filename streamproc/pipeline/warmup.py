"""Compiling all of a worker's kernels ahead of time. Needs no broker."""

import logging

from streamproc.encoders.embedder import open_embedder
from streamproc.engine import warmup as engine
from streamproc.engine.settings import CHAINED, Settings
from streamproc.engine.texts import Texts
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.web.view.values import value_texts

log = logging.getLogger(__name__)


def warm_up(merge: str = Settings.merge) -> None:
    """Compile the kernels, or load them from the cache."""
    if not engine.is_warm():
        log.info("Compiling kernels, which takes about a minute and happens only once")
    engine.warm_up(merge)
    Decoder(Layout(1), Settings()).warm_up()
    value_texts(Texts.blank(1))
    for name in CHAINED:
        open_embedder(name).embed(["a"])
