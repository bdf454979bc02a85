"""The shard's tuned numbers. `python -m benchmarks.rules` shows what the rules that use them pay."""

# The buffer
BUFFER_SIZE = 2048  # waiting points at first; it grows while it is full of the first points of clusters
STAYING_SHARE = 0.6  # of a full buffer stays in it: the sparsest points
LEAP = 2.5  # a rise in squared distance to the nearest point that marks those beyond it as each the first of a kind
LEAP_STEPS = 20  # a leap is looked for in so many equal runs of the buffer

# Which leaf a point joins
REACH_DEVIATIONS = 2.2  # of the log of a member's squared distance from its leaf's mean
VARIANCE_SHARE = 0.5  # of a leaf's variance is added to distances from it, as its mean is nearer than its members are
CLOSE = 1.3  # times a member's usual squared distance: a descent takes so near a leaf with no further search
THOROUGH_CLOSE = 0.8  # the same for a search that wants the nearest leaf
FAR = 6.0  # times the median leaf's variance: from there a leaf may be a mix of strays, which seems close to everything
NEAREST_PARENTS = 4  # after searching these, a descent settles for any leaf that absorbs the point
ORDERED_PARENTS = 24  # are searched in order of distance
PRODUCTS_FROM = 64  # dimensions from which the tree can skip so few leaves that a matrix product beats it
SEARCHED_FROM = 16_384  # cells, times the points that want a first label at once; for fewer, a scan is quicker
SKETCH_RENEWAL = 1.0  # new cells for each that there was, after which the means' leading directions are found again

# Judging a sample
LEAF_SAMPLE = 24  # newest members from which a leaf is judged
PATCH_SAMPLE = 128  # members from which a patch is judged
RANK_STEP = 2 / 3  # between the ranks of the pair distances at which a gap is looked for
RANK_WINDOW = 4  # the distances up to so many times a rank show whether more pairs follow a gap
CLUMPY = 3.0  # standard errors; an even sample passes this a few times in a hundred
SMOOTH = 2.3  # lower, so that a merged leaf is not split again at once
MANY_COPIES = 6  # of one point, in a leaf's sample: they get a leaf of their own
STRAY_SHARE = 0.8  # of a sample's scatter; a point that accounts for more leaves its leaf

# How many leaves there are
EVEN_LEAVES = 1024  # about so many cover data that has no finer structure
ROUND_DIMENSION = 20.0  # a cut narrows a leaf by 2 / (pi * dimension), so past this fewer leaves do
OVERWEIGHT = 1.4  # times its even share of the points: a heavier leaf is split
LIGHTEST_REVIEW = 4  # points that show whether a leaf has clumps
LIGHTEST_SHAPE = 6  # points that show a leaf's dimension, and leave two leaves when it is cut
TOUCHING = 25.0  # squared deviations between the means of two leaves that may merge
NEARBY = 50.0  # the same for two leaves of one patch; the merge links no leaves that lie farther apart
GAP_SHARE = 0.25  # of `max_gap`: a leaf's radius stays below it
CUT_SAMPLE = 256  # members from which a leaf's cut is found
SPARE_SHARE = 1 / 8  # of the bound on the leaves is freed when it is reached

# When leaves are judged
REVIEW_GROWTH = 1 / 6  # a young shard is reviewed each time that it has grown by this share
REVIEW_POINTS = 8  # and an old one after so many points a leaf
REVIEW_CHANGE = 0.4  # of a leaf's members come or go before it is judged again
SPLIT_ROUNDS = 12  # times that a leaf can be split in one review
TIDY_GROWTH = 1.25  # the leaves are tidied when there are so many times more, or half of the points are new
DIVISIBLE_CELLS = 16  # in each shard, of a cluster that a user splits
