"""A signal's level, weekday effects, spread and persistence, fitted to its recent periods."""

from __future__ import annotations

import numpy as np

from stream_drift.arrays import Array, run_lengths
from stream_drift.judge.learning.rules import Rules
from stream_drift.judge.learning.signals import Columns, Traits

_ODD_SHARE = 0.03  # so many of the periods may be odd without widening the limits
_LUMP_SPREADS, _LUMP_SCORE = 3.2, 3.0
_TAIL_DEGREES = 8
_FEWEST_DEGREES, _BORROWED_DEGREES = 6.0, 7
_SOME_PERSISTENCE, _MOST_PERSISTENCE = 0.3, 0.9
_ASSUMED_PERSISTENCE, _PROVING_PERIODS = 0.7, 56


class History(Columns):
    """A ring of periods. One that may not teach leaves the older one of its weekday in place."""

    values: Array
    noise: Array

    @classmethod
    def blank(cls, size: int, rules: Rules) -> History:
        return cls(np.full((rules.memory, size), np.nan, np.float32), np.ones((rules.memory, size), np.float32))

    def resized(self, rules: Rules, latest: int) -> History:
        """The periods up to the `latest`, in a ring of the length that the rules now ask for."""
        history = History.blank(self.values.shape[1], rules)
        periods = latest - np.arange(min(rules.memory, len(self.values)))
        history.values[periods % rules.memory] = self.values[periods % len(self.values)]
        history.noise[periods % rules.memory] = self.noise[periods % len(self.values)]
        return history


class Baseline(Columns):
    """`excess` is the variance beyond sampling, in a period whose sampling noise is `noise`.

    `effects` and `doubt` have a line for each weekday. `doubt` is the error of the effect, as a share of the
    variance, and infinite for a weekday never seen. `lumps` and `stride` are variances too; see `scores`.
    """

    count: Array
    level: Array
    effects: Array
    doubt: Array
    noise: Array
    excess: Array
    lumps: Array
    stride: Array
    persistence: Array

    @classmethod
    def blank(cls, size: int, rules: Rules) -> Baseline:
        count, excess, lumps, persistence = np.zeros((4, size))
        effects, doubt = np.zeros((rules.cycle, size)), np.full((rules.cycle, size), np.inf)
        level, stride = np.full(size, np.nan), np.full(size, np.inf)
        return cls(count, level, effects, doubt, np.ones(size), excess, lumps, stride, persistence)

    def variance(self, noise: Array) -> Array:
        """Rows come in clusters, so a thin period strays further in every way."""
        return noise + self.excess * np.maximum(noise / self.noise, 1)

    def lumpy(self, spreads: Array, noise: Array) -> Array:
        """The spreads, widened to what one lump of rows can do to a period with this sampling noise."""
        return np.asarray(np.maximum(spreads, np.sqrt(self.lumps * np.maximum(noise / self.noise, 1))))

    def scores(self, gaps: Array, earlier_gaps: Array, spreads: Array, noise: Array) -> Array:
        """Gaps as normal scores. Real tails are heavy, and a gap that one lump of rows could make counts for little.

        A signal that wanders far, but slowly, is also held to its stride: the step from the gap two periods earlier.
        """
        thin, sizes = np.maximum(noise / self.noise, 1), np.abs(gaps)
        lumpy = self.lumpy(spreads, noise)
        scores = _normalised(np.maximum(sizes / lumpy, np.minimum(sizes / spreads, _LUMP_SCORE)), _TAIL_DEGREES)
        steps = np.clip((gaps - earlier_gaps) * np.sign(gaps), 0, sizes) / np.sqrt(self.stride * thin)
        degrees = _TAIL_DEGREES / (1 - np.maximum(self.persistence - _SOME_PERSISTENCE, 0)) ** 3
        return np.asarray(np.sign(gaps) * np.fmax(scores, _normalised(steps, degrees)))

    @classmethod
    def fit(cls, history: History, traits: Traits, limit: float, rules: Rules) -> Baseline:
        floor = traits.floor
        shape = (-1, rules.cycle, history.values.shape[1])
        values, noise = history.values.astype(float).reshape(shape), history.noise.reshape(shape)
        seen = ~np.isnan(values)
        visits = seen.sum(axis=0)
        count, weekdays = visits.sum(axis=0), (visits > 0).sum(axis=0)
        precision = seen / noise
        typical = np.maximum(count, 1) / np.maximum(precision.sum(axis=(0, 1)), 1e-30)
        weights = np.minimum(precision * typical, 1)

        values, lumps = _tamed(values, weights, visits, np.maximum(np.sqrt(typical), floor), traits.families)
        means = (weights * values).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-30)
        level = (precision.sum(axis=0) * means).sum(axis=0) * typical / np.maximum(count, 1)
        residuals = ((values - means) * np.sqrt(weights)).reshape(history.values.shape)
        degrees = np.maximum(count - weekdays, 1)
        squares = (residuals * residuals).sum(axis=0)
        # A few periods may look calm by chance, so they borrow from the rest of their family.
        borrowed = _BORROWED_DEGREES * traits.family_sum(squares) / traits.family_sum(degrees)
        variance = np.maximum(squares / degrees, (squares + borrowed) / (degrees + _BORROWED_DEGREES))

        beyond_sampling = np.maximum(1 - typical / np.maximum(variance, 1e-30), 0)
        persistence = _persistence(residuals, squares, count, beyond_sampling)
        effects = np.where(visits > 0, means - level, 0)
        error = np.maximum(variance, typical) / np.maximum(weights.sum(axis=0), 1e-3)
        between = np.maximum((effects**2 - np.where(visits > 0, error, 0)).sum(axis=0) / np.maximum(weekdays, 1), 0)
        # A weekday keeps its effect if weekdays differ in general, or if it stands out by itself.
        standing = np.maximum(between, effects**2 - 4 * error)
        kept = np.ones_like(effects) if rules.method == "same_weekday" else standing / (standing + error)
        doubt = np.where(visits > 0, kept / np.maximum(visits, 1), np.inf)

        independent = np.maximum(
            degrees * (1 - persistence**2) / (1 + persistence**2), _FEWEST_DEGREES - 2 * beyond_sampling**2
        )
        excess = np.maximum(variance - typical, 0) * _student_factor(limit, independent)
        widening = _student_factor(limit, np.maximum(degrees, _FEWEST_DEGREES))
        lumps = (lumps / _LUMP_SPREADS) ** 2 * widening
        stride = 2 * variance * (1 - _correlation(residuals, squares, 2)) * widening
        stride = np.where(
            count >= _PROVING_PERIODS / 2, np.maximum.reduce([stride, 2 * typical, 2 * floor**2, lumps]), np.inf
        )
        persistence *= np.minimum((typical + excess) / floor**2, 1)
        level, effects = np.where(count > 0, level, np.nan), _filled(effects * kept, visits > 0, rules)
        return cls(count.astype(float), level, effects, doubt, typical, excess, lumps, stride, persistence)


def _normalised(scores: Array, degrees: Array | float) -> Array:
    """About the normal scores that are as rare as these are under Student's distribution."""
    return np.asarray(np.sqrt(degrees * np.log1p(scores * scores / degrees)))


def _correlation(residuals: Array, squares: Array, lag: int) -> Array:
    return np.asarray(
        np.maximum(np.einsum("ij,ij->j", residuals[lag:], residuals[:-lag]) / np.maximum(squares, 1e-30), 0)
    )


def _tamed(values: Array, weights: Array, visits: Array, least_spread: Array, families: Array) -> tuple[Array, Array]:
    """Pulls the few oddest periods in towards their weekday's median, and turns NaN into 0."""
    ordered = np.sort(values, axis=0)
    middle = np.stack([np.maximum(visits - 1, 0) // 2, visits // 2])
    low, high = ordered.take(middle * visits.size + np.arange(visits.size).reshape(visits.shape))
    medians = np.where(visits > 0, (low + high) / 2, 0)
    deviations = np.where(weights > 0, values - medians, 0)
    sizes = (np.abs(deviations) * np.sqrt(weights)).reshape(-1, values.shape[2])
    odd = np.ceil(_ODD_SHARE * visits.sum(axis=0)).astype(int)
    usual = _largest_but(sizes, odd)
    lumps = _largest_but(np.maximum.reduceat(sizes, families, axis=1), np.maximum.reduceat(odd, families))
    reach = np.maximum(1.5 * usual, 3 * least_spread) / np.sqrt(np.maximum(weights, 1e-6))
    return medians + deviations.clip(-reach, reach), lumps.repeat(run_lengths(families, len(odd)))


def _largest_but(sizes: Array, skipped: Array) -> Array:
    return np.asarray(np.sort(sizes, axis=0)[len(sizes) - 1 - skipped, np.arange(len(skipped))])


def _persistence(residuals: Array, squares: Array, count: Array, beyond_sampling: Array) -> Array:
    """The correlation of one period with the next, raised by its small-sample bias and half its standard error.

    A few weeks cannot show it, so at first whatever variance lies beyond sampling is taken to persist.
    """
    count = np.maximum(count, 1)
    plain = _correlation(residuals, squares, 1)
    measured = plain + (1 + 3 * plain) / count + 0.5 / np.sqrt(count)
    assumed = np.maximum(1.4 * (1 - count / _PROVING_PERIODS), 0) * _ASSUMED_PERSISTENCE * beyond_sampling
    return np.asarray(np.minimum(measured + (1 - measured) * assumed, _MOST_PERSISTENCE))


def _filled(effects: Array, seen: Array, rules: Rules) -> Array:
    """A weekday that was never seen takes the effect of those like it."""
    for place in np.flatnonzero((~seen & seen.any(axis=0)).any(axis=1)).tolist():
        alike = rules.days_like(rules.periods.start(place + 7 * rules.cycle))
        usual = (effects[alike] * seen[alike]).sum(axis=0) / np.maximum(seen[alike].sum(axis=0), 1)
        effects[place] = np.where(seen[place], effects[place], usual)
    return effects


def _student_factor(limit: float, degrees: Array) -> Array:
    """How much wider an estimated variance must be taken: Student's quantile over the normal's, squared."""
    return degrees * np.expm1(limit**2 * (degrees - 1.5) / (degrees - 1) ** 2) / limit**2
