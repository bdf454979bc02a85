import numpy as np
from msgspec.structs import replace

from streamproc.engine.messages import deletes, upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard.dealing import deal
from streamproc.engine.shard.id_index import captions_of, find_slots, texts_of
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts


def held(shard):
    slots = find_slots(shard._points, shard.ids())
    kept = texts_of(shard._points, slots)[1].to_strings()
    return dict(
        zip(
            shard.ids().to_strings(),
            zip(kept, captions_of(shard._points, slots).to_strings(), strict=True),
            strict=True,
        )
    )


def test_captions_follow_moves_and_deletes_and_are_stored_apart_from_kept_fields(rng):
    shard, parts, expected = Shard(Settings(), 2, 0), [], {}
    for _ in range(30):
        ids = [f"p{number}" for number in rng.choice(200, 80, replace=False)]
        kept, captions = ([letter * length for length in rng.integers(0, 40, 60)] for letter in "ké")
        batch = upserts(Texts.from_strings(ids[:60]), rng.normal(size=(60, 2)))
        shard.apply(replace(batch, kept=Texts.from_strings(kept), captions=Texts.from_strings(captions)))
        shard.apply(deletes(Texts.from_strings(ids[60:]), 2))
        expected |= zip(ids[:60], zip(kept, captions, strict=True), strict=True)
        expected = {name: texts for name, texts in expected.items() if name not in ids[60:]}
        parts.append(shard.checkpoint().data)
    dealt = [part.data for part in deal([lambda: shard.parts(2000)], 0, 1, same_input=False)]
    for each in shard, Shard.restore(Settings(), 2, 0, parts), Shard.restore(Settings(), 2, 0, dealt):
        assert held(each) == expected


def test_a_long_caption_is_cut_between_characters():
    assert Texts.clipped(["aéé", "ab", "\ud800"], 4).to_strings() == ["aé", "ab", "?"]
    assert np.array_equal(Texts.clipped(["aéé"], 5).lengths(), [5])
