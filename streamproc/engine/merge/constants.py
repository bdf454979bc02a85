"""The merge's tuned numbers. `python -m benchmarks.rules` shows what the rules that use them pay.

Bounds on work and memory, and the numbers of spikes, stand beside their code.
"""

# Scope
FEWEST_FOR_SCOPE = 500  # clusters; with fewer, a merge is quick anyway and always takes all cells
LARGEST_SCOPE = 1 / 3  # of the cells: a merge that needs more takes all
SURROUNDINGS = 16.0  # over the dimension: how far a change reaches past its company, in their squared distance
STILL_SURVEYED = 1 / 2  # of the points must be in the cells that the norms were measured on, or they are measured again

# Pool
NEIGHBOURS = 32  # that a micro-cluster can be linked to
COMPANY = 8  # the nearest micro-clusters, or points, that show what is usual around one
NEAR_COPY_VOLUME = 1e-3  # of the ball that holds a point's company: two points this close are near copies
FEWEST_STEPS = 5  # values of a rounded feature; one with fewer is a category
STEP_TOLERANCE = 0.01  # by which the steps of a rounded feature may differ
THIN = 1.25  # dimensions, below which the data lies on lines

# Graph
KERNEL_POINTS = 10.0  # that a micro-cluster's links hold in a plane
KERNEL_ROOT = 0.3  # times the root of the number of points: what they hold in many dimensions
KERNEL_MOST = 20.0  # but no more than NEIGHBOURS single points can, or leaves would give coarser clusters than those
KERNEL_LEAVES = 2.5  # of each shard in a plane, or the density would follow the leaves and not the points
OVERLAP = 14.0  # a leaf's variances along one axis, within which other leaves share their points' surroundings
LEAST_REACH = 1.5  # a leaf's variances within which it links to others in any number of dimensions
TOUCHING = 60.0  # and so many more on a line, which fall off as the dimension to the power of 3/2
EMPTY = 9.0  # minus the log of the chance that an even cloud shows a space as empty as one that nothing crosses

# Join tree
NARROWNESS = 0.5  # of depth, for each factor of e by which few links cross the border
EVEN_BORDER = 2.55  # the log of how narrow a border may be in an even plane
BULK_BORDER = 0.6  # and how much less in many dimensions
PEAK_POWER = 2.5  # densities are averaged by this power: near the top, yet not set by one lucky micro-cluster
CHANCE = 0.5  # standard errors taken off
ROUNDEST = 1.1  # how much longer than a disc a large group may seem, and not be a thread
LEAK = 1 / 3  # of its links: with many dimensions, a group that loses more is no community
SWARM = 4.0  # log density by which a swarm stands above its background
TAIL_SHARE = 1 / 4  # of a swarm's weight; a sparse group beside it that has less is its tail

# Cut
DEEP = 2.0  # groups with a deeper valley between them do not touch, whatever `detail` is
FENCE = 4.5  # log density below the lower quartile at which outliers begin
SPARSEST = 0.1  # the share of the points that shows how quickly they thin out
SMALLEST_BIRTH = 8  # points, unless `min_cluster_size` says otherwise
SMALLEST_CLUSTER = 5  # points; a cluster with fewer dies
STRAY_SHARE = 0.1  # of an equal share of the points: a smaller group does not use up one of `n_clusters`
STEEPEST = 300.0  # a score's gain for each halo, at most: so that one threshold suits readings and texts
WIDE_SHARE = 0.1  # of all points, whose distance from a point says how remote it is

# Identify
HOLDING = 0.35  # of depth: added to a valley between two clusters, and taken off one within a cluster
NAMED_HOLDING = 1.0  # added instead if one of the two has a name
BULK_RELIEF = 0.8  # the share of HOLDING by which a cluster parts more easily in many dimensions
PRIOR_HOLDING = 2.0  # times HOLDING, by which it parts less easily in a plane where all groups stand apart
PATIENCE = 1.0  # renewals of a cluster's points, over which a change that holds wears a margin down by HOLDING
FEWEST_LOOKS = 4  # merges that this takes, however quickly the points are renewed
OLD_BIRTH = 3.0  # times SMALLEST_BIRTH, for a group that touches others and is not of newcomers
LOYALTY = 6.0  # times more links must lead elsewhere before a micro-cluster leaves its cluster
LOYALTY_WITHIN = 3.0  # the same between two clusters that only holding keeps apart
FENCE_MARGIN = 0.15  # of the fence's depth, by which a micro-cluster must pass it to change sides
CLEARLY_WORSE = 1.4  # times the scatter of a fresh forced cut: the standing one then goes
CLEARLY_WIDER = 4.0  # times the links across a fresh border: the standing one then goes
SLIVER = 0.1  # of the smaller cluster: a border that moves fewer points may only have wavered
SLACK = 1.3  # how much longer a published method's distances may grow before a cluster parts
REMNANT = 0.5  # of its size: a cluster with fewer points left has no claim on what takes them in
HEIR_SHARE = 1 / 3  # of a cluster or of a group, which they must have in common for the id to go on
PARENT_SHARE = 1 / 4  # of a new cluster, which another must have held to count as its parent
YOUTH = 0.5  # of the age of a cluster's oldest part; its parts are about equally old unless one has only just begun
SENIOR_SHARE = 1 / 8  # of a cluster, for a part to count as its oldest: a few points can be old by chance
ALIKE = 2.0  # standard deviations between a group and an ended cluster, within which it has returned
UNLIKE = 4.0  # and beyond which it is not that cluster, even if it has its label or parts from what absorbed it
WIDER = 2.5  # times, by which their radii may differ
GROWN = 1.5  # times its old size, up to which a group with an absorbed cluster's members is that cluster alone
LEFT_OVER = 0.1  # of a group: with fewer points that the last model saw, it may be a stranger
LEASH = 1.5  # standard deviations that a cluster can lie from what was named before that follows it
CANDIDATES = 4  # ended clusters that a new group is compared with
FEWEST_REMEMBERED = 5  # points; the moments of fewer would give a deleted one away
MOST_ENDED = 256  # remembered clusters with no name
LAYOUTS = 8  # earlier settings whose clusters are remembered
WITNESSES = 16  # members by which a cluster is known again after it has drifted out of its own halos
STRIDE = 2.0  # radii that a cluster can drift for each report of its members; any farther is a jump
UNSEEN_SHARE = 1 / 4  # of a group's even share in a shard: with less, that shard did not see it there
ENOUGH_TO_DEAL = 16  # points, which chance does not deal out to the shards by where they lie

# Describe
DRIFT = 0.05  # of a membership, half that of a score, twice that share of a halo: less is not sent to a shard
ENOUGH_TO_ADVISE = 100  # points
NEARLY_ALL = 0.8  # of the points, in one cluster
FINER_DETAIL = 2.0  # times `detail`, at which such a cluster is looked at again
HIDDEN_SHARE = 0.1  # of it must then come off
MANY_CLUSTERS = 10  # or so many lie beside it
DOMINANT_SHARE = 0.99  # of the variance, in one feature
DOMINANT_WITHIN = 0.9  # and of the variance within clusters

# Corrections
REGION_PIECES = 24  # at most, that stand for one side of a merge or a split, or for the clusters around it
REGION_LOYALTY = 2.0  # times as much, that a point counts for a region once it is in the region's cluster
FAINTEST_VALLEY = -0.3  # of depth, which even clouds seldom pass: a cluster with no deeper valley is split by 2-means
FEWEST_FOLLOWERS = 2  # points that an assigned one takes along
FINEST_SHARES = 2000  # in a cluster with more points, followers are counted in such shares of it
FELLOWS = 4  # assigned points that the ball of one need reach; and how many must be assigned for each further follower

# Published methods
PRICE_HALVINGS = 23  # tried for an exemplar, from half of the data's whole scatter down
NARROWING = 0.8  # of a radius, tried again and again while there are fewer groups than `n_clusters`
NARROWINGS = 8
YARDSTICK = 12  # the neighbour whose distance is a cell's unit of similarity
YARDSTICK_SHARE = 0.1  # of all points: a nearer neighbour does instead, if so many lie within it
MOST_NEEDED = 50  # points for a cluster, however long the stream
SPARSE = 4  # an outlier needs this many times the radius to find company...
USUAL = 0.95  # ...that suffices for this share of all points

# Warm-up
ENOUGH_TO_SETTLE = 1000  # points; a model of fewer has not settled while most are outliers
REVISED_SHARE = 1 / 4  # of a newborn cluster: if the last model saw more of its points, that model had not settled

# Themes
THEME_LEEWAY = 1.25  # times the root of the clusters, either way, within which the number of themes stays
THEME_SAMPLE = 500  # clusters, unless the themes need more; CURE's time is quadratic in them
SAMPLE_PER_THEME = 3
THEME_REPRESENTATIVES = 4
THEME_SHRINK = 0.9  # themes are compact; with CURE's usual 0.3 they chain
THEME_PULL = 0.3  # of the way to its theme's centre that a cluster is moved first, so that it takes evidence to leave
AXES_PER_THEME = 1.5  # the further principal axes tell single clusters apart, and only blur the themes
MOST_AXES = 64
LEAST_LIKENESS = 1 / 4  # the points in both a part and a theme, as a share of those in either, for the id to go on

# Keywords
MEDIUM = 0.5  # standard deviations on either side of a column's mean
LEAST_CONTRAST = 0.25  # between the clusters that have the most and the least of a term, for it to set any apart
MOST_MEMBERS = 0.5  # the share of them that a keyword must hold for
KEYWORD_LEAD = 1.2  # times a keyword's score that a term needs to pass it, so that chance does not reorder them
LEAST_SCORE = 0.05  # as a share of the best

# Advice on zeros
MANY_ZEROS_SHARE = 0.02  # of the points
MANY_ZEROS = 10  # points
