"""What one shard has been told. A shard that is behind may miss an answer, as their topic is compacted."""

from collections.abc import Mapping

from streamproc.engine.messages import Answer, Model, Report, StreamTime, Summary


class Outbox:
    def __init__(self) -> None:
        self._models: dict[str, int] = {}  # by group, the last one that the shard has not yet reported on
        self._gone: dict[str, int] = {}  # the first answer that said so. Each repeats it, until the shard has had one
        self._time = StreamTime()

    def answer(self, version: int, time: StreamTime, models: list[Model], gone: list[str]) -> Answer | None:
        """None if there is no news."""
        if not (models or gone) and time == self._time:
            return None
        for model in models:
            self._models[model.group] = model.version
            self._gone.pop(model.group, None)
        self._gone |= dict.fromkeys(gone, version)
        for group in gone:
            self._models.pop(group, None)
        self._time = time
        return Answer(version, time, models, list(self._gone))

    def missed(self, report: Report, summaries: Mapping[str, Mapping[int, Summary]]) -> list[str]:
        """The groups whose last model the shard has passed over. `summaries` has the report's, by group and shard."""
        self._gone = {group: version for group, version in self._gone.items() if version > report.model}
        missed = []
        for group in [group for group, version in self._models.items() if version <= report.model]:
            summary, version = summaries.get(group, {}).get(report.shard), self._models.pop(group)
            if summary is None or summary.model < version:
                missed.append(group)
        return missed
