"""What messages have in common."""

# Why a valid upsert or delete had no effect, by the name of its count in `Intake`.
DROP_CAUSES = {
    "expired": "older than --window on arrival",
    "displaced": "older than all of --max-points on arrival",
    "overtaken": "overtaken by a later record of the same id",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
