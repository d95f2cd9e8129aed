"""The parameters of calibrated MICAD. Evidence is in nats, and `z` is a number's working scale.

derived: follows from a definition or from the literature. budget: trades time or memory for
accuracy, so that more is never much worse. tuned: chosen by measuring detection.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Scales and bins
    knee_quantile: float = 0.02  # tuned: of |x|; asinh turns logarithmic at half of it
    mass_share: float = 0.04  # tuned: the least share of a point mass
    mass_contrast: float = 6  # tuned: its count over that of the values beside it
    max_masses: int = 6  # budget
    trifle: float = 0.005  # tuned: of a typical value; nearer than this to a mass is on it
    zero_trifle: float = 0.04  # tuned: the same for a mass at 0, as for a tip of two cents
    quantile_bins: int = 200  # budget
    min_bin_records: int = 8  # tuned
    z_limit: float = 15  # tuned: for targets, and for distances between records
    predictor_z_limit: float = 10  # tuned
    # Features and predictors
    max_indicator_levels: int = 6  # budget: larger categories get random effects
    max_predictors: int = 24  # budget
    screening_records: int = 3000  # budget: for choosing predictors, offsets and quantiles
    min_records: int = 20  # tuned: under which nothing is learnt from predictors
    # The linear stage
    robust_rounds: int = 5  # budget: of reweighted least squares
    backfitting_rounds: int = 3  # budget: for class scores, which need no reweighting
    cauchy_scale: float = 3  # tuned: in robust deviations; 2.4 is 95% efficient
    inner_folds: int = 5  # budget: for effects that leave the record out
    prior_records: float = 5  # tuned: behind the variance within levels
    # Boosting
    location_trees: int = 120  # budget
    scale_trees: int = 48  # budget
    depth: int = 3  # tuned
    learning_rate: float = 0.2  # budget
    subsample: float = 0.6  # tuned: of records and predictors, for each tree
    tree_records: int = 6000  # budget
    patience: int = 6  # budget: trees without a gain out of bag
    huber_limit: float = 2.5  # tuned: in median absolute residuals
    log_error_floor: float = 0.15  # tuned: keeps exact predictions from deciding the log scale
    # The forest and the frequency tables
    forest_trees: tuple[int, int] = (10, 20)  # budget: the least and most
    trial_part: int = 3  # budget: one in so many trees tries whether a forest pays
    screening_parts: tuple[int, ...] = (10, 3)  # budget: one in so many trees may clear a value
    plainly_sound: float = 0.5  # derived: evidence under offsets[0] - log(screening_parts[0])
    forest_work: int = 100_000  # budget: trees x records
    forest_records: int = 12_000  # budget: for each tree
    forest_leaves: int = 800  # budget: roughly, for each tree
    min_split: int = 5  # derived: Geurts et al.'s default for regression
    split_trials: tuple[int, int] = (6, 14)  # budget: the least and most
    ancestors: tuple[int, ...] = (32, 256)  # tuned: the sizes at which shares are also read
    forest_classes: int = 24  # tuned: into which a number's bins are merged for splitting
    forest_gain: float = 0.02  # budget: in log likelihood, as a share of the entropy
    max_tables: int = 2  # budget
    max_key_values: int = 40  # budget: of a number that keys a table
    table_gain: float = 0.05  # budget: in log likelihood
    least_table_weight: float = 0.005  # budget
    table_priors: tuple[float, ...] = (0.01, 0.1, 0.5, 2, 8)  # budget: a grid, in records
    # The mixture
    pseudocount: float = 0.5  # derived: Jeffreys' prior, for shares and mixture weights
    flat_from: float = 0.5  # tuned: records; the flat component is even over commoner codes
    em_rounds: int = 40  # budget
    weighing_records: int = 20_000  # budget
    clean_marginal_weight: float = 0.3  # tuned: a lower weight is partly the reference's errors
    trusted_records: float = 3  # tuned: a weight worth this many records counts half
    least_flat: float = 0.1  # tuned: the flat component's least weight, in records for each class
    bandwidth: float = 1.5  # tuned: of the marginal's smoothing kernel, times records ** -0.25
    # The error model: the probabilities of each kind of error
    swap: float = 0.75  # tuned: another record's value
    slip: float = 0.2  # tuned: a factor of `slips`; the rest is any value at all
    slips: tuple[tuple[float, float], ...] = (  # tuned: factors, and their shares
        *((10, 0.25), (0.1, 0.25), (100, 0.05), (0.01, 0.05)),
        *((1.7, 0.15), (2.6, 0.15), (-1, 0.1)),
    )
    slips_from: float = 0.5  # budget: the evidence from which slips from the expected value count
    slip_width: float = 0.2  # tuned: in z
    any_width: float = 3  # tuned: in z
    stray: float = 0.02  # tuned: a blank; and any class at all
    new_level: float = 0.2  # tuned: in a category of up to `settled_levels`
    settled_levels: int = 10  # tuned
    rarity_cap: float = 70  # tuned: the most that rarity alone gives an established class
    established: int = 20  # tuned: records
    wrong_sign: float = 4  # tuned: further evidence
    sign_records: tuple[int, int] = (3, 30)  # tuned: a sign is stray in 1%, within these counts
    tail_power: float = 3  # tuned: of the distance beyond the reference
    gross_gaps: tuple[tuple[float, float, int], ...] = ((3.2, 4.5, 3), (4.5, 9, 1))  # tuned
    error_rate: float = 0.007  # derived: exp(-5), the prior odds that strong evidence implies
    max_gross: float = 0.12  # tuned: a larger share of far values is the table's nature
    # Arithmetic constraints
    constraint_records: int = 800  # budget
    max_terms: int = 12  # budget
    max_violations: float = 0.11  # tuned: a share of the records
    max_residual: float = 0.2  # tuned: of the number's spread, for a formula that is kept
    max_rates: int = 6  # tuned: as of a tax; among more, the rare ones never come to an end
    rate_share: float = 0.01  # derived: rarer rates can be flagged within the usual false alarms
    rate_records: int = 200  # budget: in which the commonest rate must show
    commonest_rate: float = 0.15  # tuned: its least share of them
    rate_amounts: int = 3  # tuned: different ones, for a further rate
    rate_trials: int = 40  # budget: ratios, for each rate
    beyond_chance: float = 5  # tuned: times the amounts that agree when paired at random
    rates_apart: float = 10  # tuned: roundings, between two rates of a typical amount
    violation_slope: float = 2.5  # tuned: evidence for each log of the residual in tolerances
    moved_point: float = 5  # tuned: log odds for a repair that only moves the decimal point
    miscalculated: float = 3  # tuned: log odds that a share such as a tax is wrong, not its base
    carried: float = 1  # tuned: log odds against an error that was carried into a total
    # Dates
    years_earlier: float = 2  # tuned: than the reference's span, without evidence
    years_later: float = 15  # tuned: later dates are what every night brings
    # Scores, error localisation and reasons
    offsets: tuple[float, float] = (3, 6)  # tuned: the least and most
    offset_quantile: float = 0.85  # tuned: of a record's highest evidence
    margin: float = 2  # tuned: evidence that tells apart suspects, or a suspect and the offset
    sharpness: float = 1.5  # tuned: of the softplus
    strong: float = 0.5  # tuned: evidence above log(1 / false alarm rate)
    suspects: int = 4  # budget
    coverage: float = 0.9  # derived: documented
    likely: float = 0.25  # tuned: the probability from which a level is called the expected one
    background_records: int = 6  # budget
    # Rarity
    subset: int = 32  # tuned: records, or half the root of their number if that is less
    rarity_records: int = 256  # budget
    rarity_weight: float = 0.5  # tuned
    least_numeric: float = 0.45  # tuned: distances say less among categories, but never nothing
    far: float = 1.8  # tuned: times the usual reach
    far_slope: float = 8  # tuned


P = Parameters()
