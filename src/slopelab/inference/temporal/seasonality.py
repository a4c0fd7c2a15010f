"""Detection of seasonality in the residuals, which would otherwise be read as autocorrelation.

The forecaster's periodic kernel is expanded in harmonics F with independent coefficients. Over a
base covariance V, the error contrasts have the covariance s·(V + a·GGᵀ), where G = CᵀF.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import get_uniform, to_scalar
from slopelab.data.frequency import DAYS_PER_YEAR
from slopelab.forecasting.kernels import periodic_variogram
from slopelab.forecasting.likelihood import (
    SEASON_LIKELIHOOD_THRESHOLD,
    compute_restricted_likelihood,
)
from slopelab.forecasting.window import MIN_SEASON_CYCLES
from slopelab.inference.temporal.error_contrasts import ErrorContrasts
from slopelab.inference.temporal.kernels import TIMELINE_CACHE_SIZE
from slopelab.inference.temporal.time_bins import Timeline

CYCLE_LENGTHS_DAYS = 1, 7, DAYS_PER_YEAR
WEIGHTS_BY_PEAK_WIDTH = {0.2: 0.9, 0.03: 0.1}  # a mixture of a smooth and a peaked periodic kernel
MAX_HARMONICS = 20
MIN_CONTRASTS = 6
PHASE_GRID_SIZE = 64
# Indices into the kernel grid: white noise, short memory, and a random walk at three noise levels.
BASE_KERNEL_INDICES = (0, 0), (2, 0), (-1, 0), (-1, 3), (-1, 7)
# Values of a, as the signal-to-noise ratio of the leading eigenvector.
SIGNAL_TO_NOISE_GRID = 4.0 ** np.arange(18)


class SeasonalComponent(NamedTuple):
    """The estimated seasonal component of the residuals."""

    contrasts: ErrorContrasts  # orthogonal to the component
    bin_means: Array
    variance: float  # over the dates


@dataclass(frozen=True)
class _SeasonalKernel:
    """A periodic kernel plus a base kernel, in the eigenbasis of GᵀV⁻¹G by descending λ."""

    base_index: tuple[int, int]
    eigenvectors: Array  # (harmonics, harmonics)
    harmonics: Array  # (bins, harmonics)
    harmonic_covariance: Array  # over the dates
    projection: Array  # maps the bins' residual sums to GᵀV⁻¹c
    gains: Array  # a/(1 + aλ), for each a
    log_determinant: Array  # the base kernel's plus Σ log(1 + aλ), for each a
    signal_ranks: Array  # the number of eigenvalues with aλ > 1, for each a
    contrasts_by_rank: dict[int, ErrorContrasts] = field(default_factory=dict)  # a cache


def detect_seasonality(
    contrasts: ErrorContrasts, residual_sums: Array, squares: Array, log_likelihood: float
) -> SeasonalComponent | None:
    """Return the most likely seasonal component, if it passes a likelihood-ratio threshold.

    `squares` has each kernel's generalised sum of squares without a season, and `log_likelihood`
    is the maximum over those kernels.
    """
    kernels = _build_seasonal_kernels(contrasts)
    if not kernels:
        return None
    likelihoods = []
    for kernel in kernels:
        scores = residual_sums @ kernel.projection
        base_squares = squares[..., *kernel.base_index, None]
        # By Woodbury's identity, the sum of squares falls by Σ a·score²/(1 + aλ).
        reduced_squares = np.maximum(
            base_squares - scores**2 @ kernel.gains.T, 1e-12 * base_squares
        )
        _, kernel_likelihoods = compute_restricted_likelihood(
            reduced_squares, kernel.log_determinant, contrasts.count
        )
        likelihoods.append(kernel_likelihoods)
    candidates = np.concatenate(likelihoods, axis=-1)
    if not get_uniform(candidates.max(axis=-1) > log_likelihood + SEASON_LIKELIHOOD_THRESHOLD):
        return None
    kernel_index, index = np.divmod(candidates.argmax(axis=-1), len(SIGNAL_TO_NOISE_GRID))
    signal_rank = np.array([kernel.signal_ranks for kernel in kernels])[kernel_index, index]
    kernel_index, rank = get_uniform(np.stack([kernel_index, signal_rank], -1), 1).tolist()
    kernel = kernels[kernel_index]
    if rank not in kernel.contrasts_by_rank:
        regressors = kernel.harmonics @ kernel.eigenvectors[:, :rank]
        kernel.contrasts_by_rank[rank] = contrasts.project_out(regressors)
    beta = kernel.gains[index] * (residual_sums @ kernel.projection) @ kernel.eigenvectors.T
    variance = to_scalar(np.vecdot(beta @ kernel.harmonic_covariance, beta))
    return SeasonalComponent(kernel.contrasts_by_rank[rank], beta @ kernel.harmonics.T, variance)


@lru_cache(TIMELINE_CACHE_SIZE)
def _build_seasonal_kernels(contrasts: ErrorContrasts) -> list[_SeasonalKernel]:
    """Build kernels for each cycle that the dates resolve, and for all the cycles combined."""
    if contrasts.count < MIN_CONTRASTS:
        return []
    timeline = contrasts.kernel_grid.timeline
    bases = list(_iter_harmonic_bases(timeline))
    if len(bases) > 1:
        bases.append(np.hstack(bases))
    kernels = []
    for basis in bases:
        bin_harmonics, date_harmonics = np.split(basis, [len(timeline.row_counts)])
        covariance = date_harmonics.T @ date_harmonics / len(date_harmonics)
        kernels += [
            _build_seasonal_kernel(contrasts, bin_harmonics, covariance, base_index)
            for base_index in BASE_KERNEL_INDICES
        ]
    return kernels


def _build_seasonal_kernel(
    contrasts: ErrorContrasts, harmonics: Array, covariance: Array, base_index: tuple[int, int]
) -> _SeasonalKernel:
    eigenbasis = contrasts.eigenbasis
    scale_index, noise_index = base_index
    base_index = scale_index, min(noise_index, eigenbasis.precisions.shape[1] - 1)
    precisions = eigenbasis.precisions[base_index]
    G = eigenbasis.weights[scale_index].T @ harmonics
    weighted = precisions[:, None] * G
    eigenvalues, eigenvectors = np.linalg.eigh(G.T @ weighted)
    eigenvalues, eigenvectors = eigenvalues[::-1].clip(min=0), eigenvectors[:, ::-1]
    # If the regression has already fitted the season, the eigenvalues are rounding error.
    variances = SIGNAL_TO_NOISE_GRID[:, None] / max(eigenvalues[0], 1e-3 * precisions.min())
    signal_to_noise = variances * eigenvalues
    return _SeasonalKernel(
        base_index,
        eigenvectors,
        harmonics,
        covariance,
        projection=eigenbasis.projection[scale_index] @ weighted @ eigenvectors,
        gains=variances / (1 + signal_to_noise),
        log_determinant=eigenbasis.log_determinant[base_index] + np.log1p(signal_to_noise).sum(1),
        signal_ranks=(signal_to_noise > 1).sum(axis=1).clip(max=2 * contrasts.count // 3),
    )


def _iter_harmonic_bases(timeline: Timeline) -> Iterator[Array]:
    """Yield F for each cycle: its bin means, stacked above its values on a sample of dates."""
    gap = min(timeline.median_gap, timeline.mean_gap)
    for cycle in CYCLE_LENGTHS_DAYS:
        if cycle >= 1.9 * gap and timeline.span + gap >= MIN_SEASON_CYCLES * cycle:
            orders = np.arange(1, min(int(cycle / gap / 2 + 0.25), MAX_HARMONICS) + 1)
            phasors = _compute_phasors(timeline, orders / cycle) * _compute_amplitudes()[orders]
            yield np.hstack([phasors.real, phasors.imag])


def _compute_phasors(timeline: Timeline, frequencies: Array) -> Array:
    """Compute e^(2πift) as bin means and on dates, for consecutive multiples f of one frequency.

    Bins older than `timeline.recent_dates` are assumed to have evenly spaced dates.
    """
    days, row_counts = timeline.recent_dates
    fundamental = np.exp(2j * np.pi * frequencies[0] * days)
    date_phasors = fundamental[:, None].repeat(len(frequencies), 1).cumprod(axis=1)
    start, end, date_counts = timeline.start, timeline.end, timeline.date_counts
    lengths = (end - start) * date_counts / np.maximum(date_counts - 1, 1)
    bin_means = np.exp(1j * np.pi * np.outer(start + end, frequencies))
    bin_means *= np.sinc(np.outer(lengths, frequencies))
    is_recent = start >= days[0]
    sums = np.add.reduceat(date_phasors * row_counts[:, None], days.searchsorted(start[is_recent]))
    bin_means[is_recent] = sums / timeline.row_counts[is_recent, None]
    if not is_recent.all():  # the recent dates may not cover a cycle, so use uniform phases
        phases = np.arange(PHASE_GRID_SIZE) / PHASE_GRID_SIZE
        date_phasors = np.exp(2j * np.pi * np.outer(phases, np.arange(1, len(frequencies) + 1)))
    return np.vstack([bin_means, date_phasors])


@cache
def _compute_amplitudes() -> Array:
    """Compute each harmonic's standard deviation from the spectrum of the periodic kernel."""
    lags = np.arange(256.0)
    widths = np.array(list(WEIGHTS_BY_PEAK_WIDTH))[:, None]
    variograms = periodic_variogram(lags, len(lags), np.zeros_like(widths), widths)
    variogram = list(WEIGHTS_BY_PEAK_WIDTH.values()) @ variograms
    return np.sqrt(np.abs(2 * np.fft.rfft(variogram).real / len(lags)))
