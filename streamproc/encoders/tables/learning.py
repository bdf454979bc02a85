"""Learning a schema from a sample of rows."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.special import chdtri

from streamproc.encoders.tables.cells import Cells
from streamproc.encoders.tables.schema import Choice, Column, Kind, Schema, category_key
from streamproc.encoders.tables.spread import TAIL, deviations, is_skewed
from streamproc.encoders.tables.transform import PREDICTORS_WITHIN, TableTransform, fill_gaps
from streamproc.errors import UserError
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.validation import MAX_MAGNITUDE

LEAST_ROWS = 10  # fewer say too little of a stream
STRAY_TEXT = 0.05  # the share of a number column's cells that may be text
MOST_CATEGORIES = 50  # of a column; the rarer ones count as one
MOST_INDICATORS = 2000  # of all columns
LEAST_REPEATS = 3  # of a category
CHANCE = 0.001  # that a random category seems to go with another column
GRADES = 4  # the most values of a number column that is judged as a category is
COARSE_STEP = 0.1  # standard deviations
LEAST_WEIGHT = 1e-6  # of such a column, which still keeps its place in the centroids
SHRINKAGE = 0.5  # a ridge that spreads a category's prediction over all columns, so that no odd one sways it
MOST_FACTORS = 24  # that estimate gaps
MOST_CATEGORY_DIMENSIONS = 16
LEAST_VARIANCE = 0.02  # of such a dimension, beside the 1 of a number
BLUR = 2.0  # times the deviation that odd categories cause in such a dimension
MOST_NUMBERS = 2_000_000  # in the sample that relates the columns


def column_names(names: Sequence[str] | None, count: int, choices: Mapping[str, Choice]) -> Sequence[str]:
    """Columns with no names are called 1, 2 and so on. Raises UserError if a choice is for none of them."""
    names = names or [str(place + 1) for place in range(count)]
    if unknown := choices.keys() - set(names):
        raise UserError(f"there is no column {min(unknown)!r} to standardize; the features are {', '.join(names[:30])}")
    return names


def learn(cells: Cells, names: Sequence[str] | None, choices: Mapping[str, Choice]) -> Schema:
    """Raises UserError."""
    names = column_names(names, cells.numbers.shape[1], choices)
    worded = cells.count_words()
    chosen = [choices.get(name) or Choice(_kind(cells, place, worded[place])) for place, name in enumerate(names)]
    categorical = [place for place, choice in enumerate(chosen) if choice.kind == "category"]
    texts = dict(zip(categorical, cells.texts(categorical), strict=True))
    most = min(MOST_CATEGORIES, max(2, MOST_INDICATORS // max(1, len(categorical))))
    columns = [
        _category(name, texts[place], choice.weight, most)
        if choice.kind == "category"
        else _number(name, cells.numbers[:, place], choice)
        for place, (name, choice) in enumerate(zip(names, chosen, strict=True))
    ]
    if not any(column.weight for column in columns):
        raise UserError("no column holds numbers, or categories that repeat. Free text needs an embedder (--text)")
    schema = Schema(tuple(columns))
    features = sum(len(column.categories) or 1 for column in columns)
    count = len(cells.numbers)
    rows = (
        np.random.default_rng(0).permutation(count)[: MOST_NUMBERS // features]
        if count * features > MOST_NUMBERS
        else np.arange(count)
    )
    vectors = schema.read(Cells(cells.numbers[rows], [cells.words[row] for row in rows.tolist()])).vectors
    vectors = np.where(np.abs(vectors) <= MAX_MAGNITUDE, vectors, np.nan)
    # Equal rows are spread alike, which would only scatter a grid that the merge can undo.
    if 2 * len(np.unique(np.nan_to_num(vectors), axis=0)) > len(vectors):
        pairs = zip(columns, vectors.T, strict=True)
        schema = Schema(
            tuple(replace(each, is_count=True) if _is_coarse(each, values) else each for each, values in pairs)
        )
    return _related(schema, vectors)


def _is_coarse(column: Column, values: Floats) -> bool:
    """Whether a number column holds whole numbers in steps that are large beside its spread, as a rating does."""
    distinct = np.unique(values[np.isfinite(values)])
    is_whole = len(distinct) > GRADES and bool((distinct == distinct.round()).all())
    return column.kind == "number" and not column.chosen and is_whole and 1 / column.scale > COARSE_STEP


def _kind(cells: Cells, place: int, words: int) -> Kind:
    values = cells.numbers[:, place]
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if words > len(values) or (words > STRAY_TEXT * len(values) and len(distinct) <= MOST_CATEGORIES):
        return "category"
    if distinct.tolist() == [0, 1] and len(values) >= LEAST_ROWS:  # a flag
        return "category"
    return "log" if is_skewed(values, np.ones(len(values))) else "number"


def _number(name: str, values: Floats, choice: Choice) -> Column:
    values, knee, is_count = values[np.abs(values) <= MAX_MAGNITUDE], 1.0, False
    if choice.kind == "log" and len(sizes := np.abs(values[values != 0])):
        # Values of both signs are dense around 0, where a sharp knee would part them.
        knee = float(np.quantile(sizes, 0.5 if np.mean(values < 0) > TAIL else TAIL))
        is_count = bool((values == values.round()).all())
        values = np.arcsinh(values / knee)
    center, scale = float(np.median(values)) if len(values) else 0.0, float(deviations(values[:, None])[0]) or 1.0
    center += float(np.clip(values - center, -PREDICTORS_WITHIN * scale, PREDICTORS_WITHIN * scale).sum()) / max(
        1, len(values)
    )
    return Column(name, choice.kind, choice.weight or 1.0, choice.weight is not None, center, scale, knee, is_count)


def _category(name: str, texts: list[str], weight: float | None, most: int) -> Column:
    """A gap is a category too, which counts if it goes with the other columns. Given a weight, it is estimated."""
    counts: Counter[str] = Counter()
    for text, count in Counter(texts).items():
        if text or weight is None:
            counts[category_key(text)] += count
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most]
    shares = {text: count / counts.total() for text, count in ranked if count >= LEAST_REPEATS}
    varies = bool(shares) and max(shares.values()) < 1
    counted = (weight or 1.0) * varies, weight is not None
    return Column(name, "category", *counted, categories=tuple(shares), shares=tuple(shares.values()))


def _related(schema: Schema, vectors: Floats) -> Schema:
    """The schema with what its columns say of each other."""
    transform = TableTransform(schema)
    unrelated = _unrelated(np.nan_to_num(_features(transform, vectors)), transform)
    columns = tuple(
        replace(column, weight=0.0) if place in unrelated and not column.chosen else column
        for place, column in enumerate(schema.columns)
    )
    if not any(column.weight for column in columns):  # they are all that there is
        columns = tuple(replace(column, chosen=bool(column.weight)) for column in schema.columns)
    transform = TableTransform(Schema(columns))
    features = _features(transform, vectors)
    fill_gaps(features, _factors(np.nan_to_num(features)))
    mixing, blurs = _mixing(features, transform, columns)
    columns = _with_grades_weighed(columns, vectors, features, transform)
    return Schema(columns, _factors(features).astype("<f4").tobytes(), mixing.astype("<f4").tobytes(), blurs)


def _features(transform: TableTransform, vectors: Floats) -> Floats:
    return transform.features(vectors).clip(-PREDICTORS_WITHIN, PREDICTORS_WITHIN)


def _unrelated(features: Floats, transform: TableTransform) -> set[int]:
    """The category columns of which no indicator correlates with another column by more than chance would."""
    lengths = np.linalg.norm(features, axis=0)
    units = features / np.where(lengths > 0, lengths, 1)
    unrelated = set()
    for place in transform.categorical:
        own = transform.owners == place
        correlations = np.abs(units[:, own].T @ units)[:, ~own]
        if correlations.max(initial=0) ** 2 * len(features) <= 2 * np.log(max(1, correlations.size) / CHANCE):
            unrelated.add(place)
    return unrelated


def _with_grades_weighed(
    columns: Sequence[Column], vectors: Floats, features: Floats, transform: TableTransform
) -> tuple[Column, ...]:
    """A number with few values would make a cluster of each, so its weight is its correlation with the rest."""
    count, width = features.shape
    weighed = list(columns)
    grades = [
        (at, place)
        for at, place in enumerate(transform.numeric)
        if not columns[place].chosen and 1 < len(np.unique(vectors[np.isfinite(vectors[:, place]), place])) <= GRADES
    ]
    if grades and width > 1 and count >= 2 * width + LEAST_ROWS:
        unexplained = 1 / np.diag(_precision(features)) - SHRINKAGE
        for at, place in grades:
            explained = 1 - unexplained[at] / max(features[:, at].var(), unexplained[at])
            is_related = count * explained > chdtri(width - 1, CHANCE)
            beyond_chance = 1 - (1 - explained) * count / (count - width)
            weighed[place] = replace(
                columns[place], weight=float(np.sqrt(beyond_chance)) if is_related else LEAST_WEIGHT
            )
    return tuple(weighed)


def _precision(features: Floats) -> Floats:
    """The inverse of the covariance, from which every ridge regression of one feature on the others follows."""
    return np.asarray(np.linalg.inv(features.T @ features / len(features) + SHRINKAGE * np.eye(features.shape[1])))


def _principal_axes(points: Floats, most: int) -> tuple[Floats, Floats]:
    """The largest variances of centred points, and their directions as columns."""
    _, lengths, axes = np.linalg.svd(points, full_matrices=False)
    return lengths[:most] ** 2 / len(points), axes[:most].T


def _factors(features: Floats) -> Floats:
    variances, axes = _principal_axes(features, MOST_FACTORS)
    return np.asarray(axes * np.sqrt(variances))


def _mixing(features: Floats, transform: TableTransform, columns: Sequence[Column]) -> tuple[Floats, tuple[float, ...]]:
    """Maps features to what the other columns predict of each category, and to the categories that count in full.

    The indicators themselves would make a cluster of every combination of categories. So would the steps that one odd
    category makes in the predictions of the others, so it also returns a blur for each dimension, which hides them.
    """
    owners: Ints = transform.owners
    identity = np.eye(len(owners)) if transform.categorical else np.zeros((len(owners), 0))
    blocks = [identity[:, owners == at] * columns[at].weight for at in transform.categorical if columns[at].chosen]
    blurs = [0.0] * sum(block.shape[1] for block in blocks)
    if predicted := [owners == at for at in transform.categorical if not columns[at].chosen]:
        precision = _precision(features)
        regressions = np.hstack(
            [identity[:, own] - precision[:, own] @ np.linalg.inv(precision[own][:, own]) for own in predicted]
        )
        variances, axes = _principal_axes(features @ regressions, MOST_CATEGORY_DIMENSIONS)
        blocks.append(regressions @ axes[:, variances >= min(LEAST_VARIANCE, variances[0])])
        # The variance of each indicator that the other columns leave unexplained.
        indicators = np.flatnonzero(np.any(predicted, axis=0))
        unexplained = (features[:, indicators] - features @ regressions).var(axis=0)
        blurs += (BLUR * np.sqrt(unexplained @ blocks[-1][indicators] ** 2)).tolist()
    return np.hstack([identity[:, :0], *blocks]), tuple(blurs)
