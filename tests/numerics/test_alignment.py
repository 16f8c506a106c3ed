import tracemalloc

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist

from bayesembed.numerics.alignment import align_positions, lay_out_distances
from bayesembed.numerics.convergence import rhat_and_ess

pytestmark = pytest.mark.filterwarnings("error")


def well_mixed(n_nodes=5, dim=2, n_draws=300):
    rng = np.random.default_rng(0)
    return 3 * rng.normal(size=(n_nodes, dim)) + 0.3 * rng.normal(size=(4, n_draws, n_nodes, dim))


def scrambled(positions):
    rng = np.random.default_rng(1)
    *batch, _, dim = positions.shape
    return positions @ np.linalg.svd(rng.normal(size=(*batch, dim, dim))).U + rng.normal(size=(*batch, 1, dim))


def distances(positions):
    return np.linalg.norm(positions[..., None, :] - positions[..., None, :, :], axis=-1)


def worst_rhat(positions):
    return rhat_and_ess(positions.reshape(*positions.shape[:2], -1))[0].max()


def test_a_rotated_reflected_and_shifted_chain_rejoins_the_others():
    positions = well_mixed()
    positions[2] = positions[2] @ np.array([[0.6, 0.8], [0.8, -0.6]]) + [10, -4]
    aligned = align_positions(positions)
    assert worst_rhat(positions) > 1.4
    assert worst_rhat(aligned) < 1.05
    np.testing.assert_allclose(distances(aligned), distances(positions), atol=1e-10)


def test_a_chain_with_different_distances_is_still_flagged():
    positions = well_mixed()
    positions[2] *= 1.5
    assert worst_rhat(align_positions(positions)) > 1.2


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_the_result_does_not_depend_on_how_each_draw_was_turned(dim):
    positions = well_mixed(12, dim)
    np.testing.assert_allclose(align_positions(scrambled(positions)), align_positions(positions), atol=1e-8)


def test_no_further_turn_brings_a_draw_closer_to_the_mean():
    aligned = align_positions(scrambled(well_mixed(12, 3)))
    mean = aligned.mean(axis=(0, 1))
    for draw in aligned[:, ::37].reshape(-1, 12, 3):
        np.testing.assert_allclose(orthogonal_procrustes(draw, mean)[0], np.eye(3), atol=2e-3)


def test_the_mean_is_centred_on_ordered_and_signed_principal_axes():
    mean = align_positions(scrambled(well_mixed(12, 3))).mean(axis=(0, 1))
    scatter = mean.T @ mean
    np.testing.assert_allclose(mean.mean(axis=0), 0, atol=1e-10)
    np.testing.assert_allclose(scatter, np.diag(np.sort(np.diag(scatter))[::-1]), atol=1e-8)
    assert (mean.max(axis=0) > -mean.min(axis=0)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_dtype_is_kept_and_the_input_untouched(dtype):
    positions = well_mixed().astype(dtype)
    positions.flags.writeable = False
    assert align_positions(positions).dtype == dtype


@pytest.mark.parametrize("shape", [(1, 1, 4, 2), (2, 5, 1, 2), (2, 5, 2, 8), (4, 0, 3, 2)])
def test_degenerate_shapes_keep_their_distances(shape):
    positions = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(distances(align_positions(positions)), distances(positions), atol=1e-10)


def test_bad_positions_are_refused():
    with pytest.raises(ValueError, match="finite"):
        align_positions(np.full((2, 3, 4, 2), np.nan))
    with pytest.raises(ValueError, match=r"\(chain, draw, node, dim\)"):
        align_positions(np.zeros((3, 4, 2)))


def test_memory_is_the_output_and_little_more():
    positions = well_mixed(2000, 2, 200).astype(np.float32)
    tracemalloc.start()
    align_positions(positions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * positions.nbytes


def test_nodes_of_little_weight_do_not_blur_the_others():
    positions = well_mixed(n_nodes=20)
    positions[:, :, 5:] = 10 * np.random.default_rng(2).normal(size=(4, 300, 15, 2))
    weighted = align_positions(scrambled(positions), np.r_[np.ones(5), np.full(15, 1e-6)])
    np.testing.assert_allclose(weighted[:, :, :5].var(axis=(0, 1)).sum(), 0.3**2 * (10 - 3), rtol=0.1)


def test_a_layout_keeps_close_pairs_close_among_nodes_that_are_hard_to_place():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(500, 6, 2))
    draws[:, 1] = draws[:, 0] + 0.3 * rng.normal(size=(500, 2))
    assert pdist(lay_out_distances(draws)[0]).argmin() == 0


@pytest.mark.parametrize("dim", [1, 2])
def test_a_layout_of_known_positions_is_exact(dim):
    known = np.random.default_rng(0).normal(size=(7, dim))
    points, squares = lay_out_distances(np.stack([known, 3 - known]))
    np.testing.assert_allclose(pdist(points), pdist(known), atol=1e-6)
    np.testing.assert_allclose(squares, 0, atol=1e-9)
