"""The parameters of calibrated MICAD. Evidence is in nats, and `z` is a number's working scale.

Each is marked as one of three kinds:

derived  Follows from a definition or from the literature.
budget   Trades time or memory for accuracy, so that more is never much worse.
tuned    Chosen by measuring detection.

A threshold that concerns one step alone is a named constant in that step's module. Such a
constant is an empirical choice, unless its comment derives it.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Slip(NamedTuple):
    """A kind of error that multiplies a number by `factor`, and its `share` of all slips."""

    factor: float
    share: float


class GrossGap(NamedTuple):
    """A stretch of residuals, in deviations, that is nearly empty if those beyond it are errors."""

    near: float  # where the stretch starts
    far: float  # where it ends, and gross errors start
    min_excess: int  # how many more records must lie beyond it than its own records explain


@dataclass(frozen=True)
class Parameters:
    """The parameters, grouped by the step that uses them. `P` is the only instance."""

    # --- Scales and bins ---
    # tuned: asinh turns from linear to logarithmic at half of this quantile of |x|.
    knee_quantile: float = 0.02
    # tuned: the least share of the records that a point mass must hold.
    mass_share: float = 0.04
    # tuned: a point mass is this many times as common as the values beside it.
    mass_contrast: float = 6
    # budget: the most point masses of one number.
    max_masses: int = 6
    # tuned: a value within this share of a typical value from a point mass counts as that mass.
    mass_tolerance: float = 0.005
    # tuned: the same for a mass at 0, so that a tip of two cents counts as no tip.
    zero_tolerance: float = 0.04
    # budget: the number of bins that are cut at quantiles.
    quantile_bins: int = 200
    # tuned: the fewest records in such a bin, and from which a value or a level recurs.
    min_bin_records: int = 8
    # tuned: the largest |z| of a target, and in distances between records.
    z_limit: float = 15
    # tuned: the largest |z| of a predictor.
    predictor_z_limit: float = 10

    # --- Features and predictors ---
    # budget: a category with more levels gets random effects in place of indicators.
    max_indicator_levels: int = 6
    # budget: the most predictors of one feature.
    max_predictors: int = 24
    # budget: the records used to choose predictors and the offset, and to estimate quantiles.
    screening_records: int = 3000
    # tuned: with fewer records, nothing is learnt from predictors.
    min_records: int = 20

    # --- The linear stage ---
    # budget: rounds of reweighted least squares for a number.
    robust_rounds: int = 5
    # budget: rounds of backfitting for a category's class scores, which need no reweighting.
    backfitting_rounds: int = 3
    # tuned: the scale of the Cauchy weights, in robust deviations. 2.4 is 95% efficient.
    cauchy_scale: float = 3
    # budget: folds within the training records, for effects that leave the record out.
    inner_folds: int = 5
    # tuned: the strength, in records, of the prior on the variance within levels.
    prior_records: float = 5

    # --- Boosting ---
    # budget: the most trees that correct a number's location.
    location_trees: int = 120
    # budget: the most trees that predict its scale.
    scale_trees: int = 48
    # tuned: the depth of every tree.
    depth: int = 3
    # budget: the share of its fitted values that a tree adds.
    learning_rate: float = 0.2
    # tuned: the share of the records, and of the predictors, that each tree sees.
    subsample: float = 0.6
    # budget: the most records that one tree sees.
    tree_records: int = 6000
    # budget: boosting stops when this many trees together gain nothing out of bag.
    patience: int = 6
    # tuned: gradients are clipped at this many median absolute residuals.
    huber_limit: float = 2.5
    # tuned: added to errors before their logarithm, so that exact predictions do not dominate.
    log_error_floor: float = 0.15

    # --- The forest ---
    # budget: trees x records, which sets the number of trees within the next two limits.
    forest_work: int = 100_000
    min_forest_trees: int = 10
    max_forest_trees: int = 20
    # budget: a trial with one in this many trees decides whether a forest is worth growing.
    trial_part: int = 3
    # budget: a value that is likely enough under one in this many trees skips the other trees.
    screening_parts: tuple[int, ...] = (10, 3)
    # derived: the evidence below which it does. It is under min_offset - log(10).
    plainly_sound: float = 0.5
    # budget: the most records in one tree.
    forest_records: int = 12_000
    # budget: roughly the most leaves of one tree.
    forest_leaves: int = 800
    # derived: a node this small is not split. It is Geurts et al.'s default for regression.
    min_split: int = 5
    # budget: random splits tried at a node, which is one for each predictor within these limits.
    min_split_trials: int = 6
    max_split_trials: int = 14
    # tuned: shares are read in the leaf, and in its largest ancestors of up to these sizes.
    ancestors: tuple[int, ...] = (32, 256)
    # tuned: a number's bins are merged into this many classes to judge a split.
    forest_classes: int = 24
    # budget: the gain in log likelihood, as a share of the entropy, for which a forest is kept.
    forest_gain: float = 0.02

    # --- Frequency tables ---
    # budget: the most tables for one feature.
    max_tables: int = 2
    # budget: a number with more codes than this is not the key of a table.
    max_key_values: int = 40
    # budget: the gain in log likelihood for which a table is fitted.
    table_gain: float = 0.05
    # budget: the mixture weight for which it is kept.
    min_table_weight: float = 0.005
    # budget: the strengths of its prior that are tried, in records.
    table_priors: tuple[float, ...] = (0.01, 0.1, 0.5, 2, 8)

    # --- The mixture ---
    # derived: Jeffreys' prior, for shares and for mixture weights.
    pseudocount: float = 0.5
    # tuned: the flat component is even over the codes that expect more records than this.
    flat_from: float = 0.5
    # budget: rounds of expectation-maximisation.
    em_rounds: int = 40
    # budget: the records on which weights and keys are chosen.
    weighing_records: int = 20_000
    # tuned: a lower weight of the marginal and flat components is partly due to errors.
    clean_marginal_weight: float = 0.3
    # tuned: a weight that is worth this many records is halved.
    trusted_records: float = 3
    # tuned: the flat component's least weight, in records for each class.
    min_flat_records: float = 0.1
    # tuned: the marginal is smoothed with a kernel of width bandwidth x records ** -0.25, in z.
    bandwidth: float = 1.5

    # --- The error model ---
    # tuned: the probability that an error is another record's value.
    swap: float = 0.75
    # tuned: the probability that it is one of `slips`. The remainder is any value at all.
    slip: float = 0.2
    # tuned: a moved decimal point, a padded amount, or a lost sign.
    slips: tuple[Slip, ...] = (
        Slip(10, 0.25),
        Slip(0.1, 0.25),
        Slip(100, 0.05),
        Slip(0.01, 0.05),
        Slip(1.7, 0.15),
        Slip(2.6, 0.15),
        Slip(-1, 0.1),
    )
    # budget: slips from the record's expected value are considered above this evidence.
    slips_from: float = 0.5
    # tuned: the width, in z, by which a slipped value is blurred.
    slip_width: float = 0.2
    # tuned: the width, in z, of the distribution of "any value at all".
    any_width: float = 3
    # tuned: the probability that an error is a blank, and that it is any class at all.
    stray: float = 0.02
    # tuned: the probability that an error is a new level, in a category with few levels.
    new_level: float = 0.2
    # tuned: above this many levels, that probability falls with their square.
    settled_levels: int = 10
    # tuned: q of an established class is at most this many times its share.
    rarity_cap: float = 70
    # tuned: the records from which a class is established.
    established: int = 20
    # tuned: the further evidence against a sign that the number hardly ever has.
    wrong_sign: float = 4
    # tuned: a sign is stray if at most 1% of the records have it, within these two counts.
    min_stray_signs: int = 3
    max_stray_signs: int = 30
    # tuned: the power of the distance beyond the reference, in a tail's further evidence.
    tail_power: float = 3
    # tuned: the gaps beyond which the reference's own gross errors are sought, in this order.
    gross_gaps: tuple[GrossGap, ...] = (GrossGap(3.2, 4.5, 3), GrossGap(4.5, 9, 1))
    # derived: exp(-5), the prior odds of an error that strong evidence implies.
    error_rate: float = 0.007
    # tuned: a larger share of far values is the table's nature, and not errors.
    max_gross: float = 0.12

    # --- Formulas ---
    # budget: the records on which a formula is fitted.
    formula_records: int = 800
    # budget: the most inputs of a formula.
    max_terms: int = 12
    # tuned: a formula is exact if at most this share of the records violates it.
    max_violations: float = 0.11
    # tuned: a formula is kept if its typical residual is under this share of the number's spread.
    max_residual: float = 0.2
    # tuned: the evidence of a violation is this times the log of its residual, in tolerances.
    violation_slope: float = 2.5
    # tuned: log odds for a repair that only moves the decimal point.
    moved_point: float = 5
    # tuned: log odds that a share such as a tax is wrong, and not its base.
    miscalculated: float = 3
    # tuned: log odds against an error that was carried into a total.
    carried: float = 1
    # tuned: the evidence against a part that is as likely as its total to have broken their sum.
    broken_sum: float = 10

    # --- Rates of a formula ---
    # tuned: the most rates, as of a tax. Among more, the rare ones never come to an end.
    max_rates: int = 6
    # derived: rates that together are rarer than this can be flagged within the false alarms.
    rate_share: float = 0.01
    # budget: the records in which the commonest rate must show.
    rate_records: int = 200
    # tuned: its least share of them.
    commonest_rate: float = 0.15
    # tuned: the fewest different amounts that must agree on a further rate.
    rate_amounts: int = 3
    # budget: the ratios that are tried for each rate.
    rate_trials: int = 40
    # tuned: a rate needs this many times the amounts that agree when paired at random.
    beyond_chance: float = 5
    # tuned: on a typical amount, two rates must differ by this many roundings.
    rates_apart: float = 10

    # --- Dates ---
    # tuned: a date may be this many years earlier than the reference's span without evidence.
    years_earlier: float = 2
    # tuned: and this many later, since later dates are what every night brings.
    years_later: float = 15

    # --- Scores, error localisation and reasons ---
    # tuned: the limits of the offset, which is the evidence from which a value counts.
    min_offset: float = 3
    max_offset: float = 6
    # tuned: the offset is `margin` above this quantile of the records' highest evidence.
    offset_quantile: float = 0.85
    # tuned: the evidence that tells apart two suspects, or a suspect and the offset.
    margin: float = 2
    # tuned: the sharpness of the softplus that turns evidence into a contribution.
    sharpness: float = 1.5
    # tuned: strong evidence is log(1 / false alarm rate) plus this.
    strong: float = 0.5
    # budget: the most values of one record whose repair is tried.
    suspects: int = 4
    # derived: the documented share of sound values that an expected range holds.
    coverage: float = 0.9
    # tuned: the probability from which the likeliest level is called the expected one.
    likely: float = 0.25
    # budget: the values that stand in for a predictor when its influence is measured.
    background_records: int = 6

    # --- Rarity ---
    # tuned: the records in a subset, or half the root of the reference's size if that is less.
    subset: int = 32
    # budget: the reference records from which the subsets are made.
    rarity_records: int = 256
    # tuned: the most that the gentle term adds to a score.
    rarity_weight: float = 0.5
    # tuned: the least share of numbers assumed. Among categories, distances say less.
    min_numeric_share: float = 0.45
    # tuned: the steep term starts at this many times the usual reach.
    far: float = 1.8
    # tuned: and rises by this much for each further reach.
    far_slope: float = 8


P = Parameters()
