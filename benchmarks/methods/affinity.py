"""Zhuang et al.'s claims: partitioning saves iterations, and landmarks save far more time than they lose quality."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import AffinityPropagation as Peer

from benchmarks.harness import gaussians, peak_megabytes, print_table, timed
from streamproc.methods import AffinityPropagation, ConvergenceWarning, LandmarkAP, PartitionedAP

ROWS = 1200


def partitioned_rows() -> Iterator[list[object]]:
    blobs = gaussians(ROWS, 2, 12)
    sets = {
        "12 Gaussians, shuffled": blobs.points,
        "12 Gaussians, sorted": blobs.points[np.argsort(blobs.references[0])],
        "Uniform square": np.random.default_rng(0).random((ROWS, 2)),
    }
    for name, points in sets.items():
        plain = AffinityPropagation().fit(points)
        for blocks, depth in (2, 1), (4, 1), (8, 1), (2, 3):
            model = PartitionedAP(blocks, depth, max_clusters=30).fit(points)
            work, net = model.work_ / (plain.n_iter_ * ROWS**2), model.net_similarity_ / plain.net_similarity_
            iterations = [f"{run.n_iter_}{'' if run.converged_ else ', no convergence'}" for run in (plain, model)]
            yield [name, blocks, depth, *iterations, f"{work:.2f}", f"{net - 1:+.1%}"]


def report_partitioned(data: Path) -> None:
    header = ["Data", "Blocks", "Depth", "Plain iterations", "Full-size iterations", "Work over plain's", "Net cost"]
    print_table(header, partitioned_rows())


def report_landmark(data: Path) -> None:
    points = gaussians(5000, 2, 20).points
    preference = float(np.median(-cdist(points, points, "sqeuclidean")))
    LandmarkAP().fit(points[:100])
    # With its default damping of 0.5, scikit-learn's does not converge here.
    peer, peer_seconds = timed(Peer(damping=0.9, preference=preference, random_state=0).fit, points)
    ours, seconds = timed(LandmarkAP(preference=preference).fit, points)
    rows = []
    for name, exemplars, spent in (
        (f"scikit-learn, {peer.n_iter_} iterations", peer.cluster_centers_indices_, peer_seconds),
        ("`LandmarkAP`", ours.exemplars_, seconds),
    ):
        net = preference * len(exemplars) - cdist(points, points[exemplars], "sqeuclidean").min(axis=1).sum()
        rows.append([name, len(exemplars), f"{net:,.0f}", f"{spent:.2f}", f"{peer_seconds / spent:.0f}"])
    print_table(["5,000 points", "Exemplars", "Net similarity", "CPU seconds", "Speed over scikit-learn's"], rows)
    many = gaussians(100_000, 16, 20).points
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model, seconds = timed(LandmarkAP().fit, many)
        megabytes = peak_megabytes(LandmarkAP().fit, many)
    outcome = f"{len(model.exemplars_)} exemplars, {'' if model.converged_ else 'not '}every run converged"
    print(f"100,000 points in 16 dimensions: {seconds:.1f} s, {megabytes:.0f} MB, {outcome}.\n")
