"""Synthetic tables for the demo, the docs and the tests. The same seed gives the same table.

Every figure here is invented to look plausible. The order of the random draws is part of the
result, so changing it changes every table.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from micad.config import InputError


class _Treatment(NamedTuple):
    """What a treatment costs."""

    fixed_cost: float
    daily_cost: float
    duration_factor: float  # on the injury's usual days of care


class _Injury(NamedTuple):
    """How common an injury is, and how it is treated."""

    share: float  # of all claims
    usual_days: int  # of care
    treatment_shares: tuple[float, ...]  # in the order of _TREATMENTS


class _District(NamedTuple):
    """The usual house in a district."""

    share: float  # of all houses
    area: float  # in square metres
    price_per_square_metre: float
    age: float  # in years
    km_to_centre: float


_PRICE_LEVEL_BY_REGION = {"North": 0.95, "South": 0.9, "East": 1.0, "West": 1.25}
_TREATMENTS = {
    "rest": _Treatment(90, 6, 0.7),
    "physiotherapy": _Treatment(260, 32, 1.2),
    "cast": _Treatment(750, 18, 1.0),
    "dressing": _Treatment(180, 45, 0.9),
    "surgery": _Treatment(6200, 95, 1.8),
}
_INJURIES = {
    "sprain": _Injury(0.28, 10, (0.55, 0.45, 0, 0, 0)),
    "whiplash": _Injury(0.24, 22, (0.25, 0.75, 0, 0, 0)),
    "fracture": _Injury(0.2, 40, (0, 0, 0.65, 0, 0.35)),
    "burn": _Injury(0.14, 16, (0, 0, 0, 0.8, 0.2)),
    "concussion": _Injury(0.14, 8, (1, 0, 0, 0, 0)),
}
_WARD_BY_INJURY = {"fracture": "orthopaedic", "burn": "burns"}  # for surgery; else `general`
_GENERAL_WARD_SHARE = 0.3  # of the patients who would belong in another
_CLAIMS_PER_PROVIDER = 100
_MIN_PROVIDERS = len(_PRICE_LEVEL_BY_REGION)
_MAX_PROVIDERS = 400

_DISTRICTS = {
    "Centre": _District(0.35, 60, 5200, 70, 2),
    "Suburb": _District(0.45, 130, 3100, 30, 11),
    "Coast": _District(0.2, 230, 4300, 8, 24),
}

_USUAL_INVOICE_BY_TRADE = {
    "Estates": 2400,
    "Stationery": 90,
    "Freight": 700,
    "Catering": 260,
    "Roofing": 3100,
    "Software": 1200,
    "Cleaning": 340,
    "Timber": 850,
    "Printing": 180,
    "Electrical": 520,
}
_TRADE_WITH_FIXED_RENT = "Estates"
_TOWNS = ["Northgate", "Harbour"]
_PAYMENTS_PER_VENDOR = 40
_MIN_VENDORS = len(_TOWNS) * len(_USUAL_INVOICE_BY_TRADE)
_MAX_VENDORS = 20_000
_REFUND_SHARE = 0.02  # of the payments
_REFUND_FACTOR = -0.3  # on the usual amount
_LEDGER_FAULTS = ["overpaid", "paid twice"] * 3 + ["bank account"]  # planted in turn

_FIRST_DAY = np.datetime64("2025-01-01")
_WORKING_DAYS = 261  # in that year
_ID_DIGITS = 7
_ACCOUNT_DIGITS = 8
_NOISE_BOUND = 4  # standard deviations


def claims(
    rows: int = 5000, seed: int = 0, fault_share: float = 0.01
) -> tuple[pd.DataFrame, pd.Series]:
    """Return synthetic injury claims, and the wrong column of each row with a planted fault.

    In a sound record the provider settles the region, the treatment suits the injury, `ward` is
    filled for surgery alone, `fee` is mostly 0, and `total` is `bill + medicines + fee` exactly.
    A fault changes one value; the other rows are the same whatever `fault_share` is.
    """
    if rows < 1 or not 0 <= fault_share <= 1:
        raise InputError("Ask for at least one row, and a share of faults between 0 and 1.")
    random = np.random.default_rng(seed)
    table = _sound_claims(rows, random)
    faulty_rows = random.choice(rows, round(rows * fault_share), replace=False)
    wrong_columns = _plant_claim_faults(table, faulty_rows, random)
    return table, wrong_columns


def _sound_claims(rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Return claims without a fault."""
    provider_count = int(np.clip(rows // _CLAIMS_PER_PROVIDER, _MIN_PROVIDERS, _MAX_PROVIDERS))
    provider = random.integers(provider_count, size=rows)
    region = provider % len(_PRICE_LEVEL_BY_REGION)
    injury, treatment = _draw_injuries_and_treatments(rows, random)
    is_surgery = treatment == list(_TREATMENTS).index("surgery")

    # Older patients need longer care, and their surgery costs more.
    age = (18 + 67 * random.beta(2, 3, rows)).round()
    usual_days = np.array([entry.usual_days for entry in _INJURIES.values()])[injury]
    fixed_cost, daily_cost, duration_factor = np.array(list(_TREATMENTS.values()))[treatment].T
    days = np.ceil(usual_days * duration_factor * (0.6 + age / 110) * _noise(random, 0.25, rows))
    price_level = np.array(list(_PRICE_LEVEL_BY_REGION.values()))[region]
    price_level = price_level * np.where(is_surgery, 0.7 + age / 140, 1)
    bill = ((fixed_cost + daily_cost * days) * price_level * _noise(random, 0.2, rows)).round(2)
    daily_medicines = np.where(is_surgery, 7, 2.5)
    medicines = ((15 + days * daily_medicines) * _noise(random, 0.3, rows)).round(2)
    came_by_ambulance = random.random(rows) < np.where(is_surgery, 0.6, 0.1)
    fee = np.where(came_by_ambulance, 180 * _noise(random, 0.2, rows), 0).round()

    claimed_on = _FIRST_DAY + random.integers(365, size=rows)
    days_until_claim = days + random.integers(2, 21, rows)
    injured_on = claimed_on - days_until_claim.astype(int)
    ward = _take_names([_WARD_BY_INJURY.get(name, "general") for name in _INJURIES], injury)
    ward = ward.mask(random.random(rows) < _GENERAL_WARD_SHARE, "general")
    provider_names = [f"P{number:03}" for number in range(1, provider_count + 1)]
    return pd.DataFrame(
        {
            "claim_id": _numbered_ids("C", rows),
            "provider": _take_names(provider_names, provider),
            "region": _take_names(list(_PRICE_LEVEL_BY_REGION), region),
            "injury": _take_names(list(_INJURIES), injury),
            "treatment": _take_names(list(_TREATMENTS), treatment),
            "ward": ward.where(is_surgery),
            "age": age,
            "injured_on": injured_on.astype("datetime64[us]"),
            "claimed_on": claimed_on.astype("datetime64[us]"),
            "days": days,
            "bill": bill,
            "medicines": medicines,
            "fee": fee,
            "total": (bill + medicines + fee).round(2),
        }
    )


def _draw_injuries_and_treatments(
    rows: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each claim's position in _INJURIES, and that of a fitting entry in _TREATMENTS."""
    injury = random.choice(len(_INJURIES), rows, p=[entry.share for entry in _INJURIES.values()])
    treatment_shares = np.array([entry.treatment_shares for entry in _INJURIES.values()])
    # A uniform number picks the treatment by how many cumulative shares it exceeds.
    thresholds = treatment_shares.cumsum(axis=1)[injury, :-1]
    treatment = (random.random((rows, 1)) > thresholds).sum(axis=1)
    return injury, treatment


def _plant_claim_faults(
    table: pd.DataFrame, rows: np.ndarray, random: np.random.Generator
) -> pd.Series:
    """Make one value wrong in each of the table's `rows`, in place. Return its column by row."""
    wrong_column = np.resize(["bill", "total", "treatment", "age", "injured_on"], len(rows))

    decimal_slips = rows[wrong_column == "bill"]
    table.loc[decimal_slips, "bill"] *= random.choice([0.1, 10, 100], len(decimal_slips))
    inflated_totals = rows[wrong_column == "total"]
    table.loc[inflated_totals, "total"] *= random.uniform(1.5, 3, len(inflated_totals))
    table[["bill", "total"]] = table[["bill", "total"]].round(2)

    wrong_treatments = rows[wrong_column == "treatment"]
    is_serious = table.loc[wrong_treatments, "injury"].isin(["fracture", "burn"])
    table.loc[wrong_treatments, "treatment"] = np.where(is_serious, "rest", "surgery")
    impossible_ages = rows[wrong_column == "age"]
    table.loc[impossible_ages, "age"] += random.choice([120, 200, 400], len(impossible_ages))
    mistyped_years = rows[wrong_column == "injured_on"]
    table.loc[mistyped_years, "injured_on"] -= pd.DateOffset(years=10)
    return pd.Series(wrong_column, index=pd.Index(rows, name="row"), name="column").sort_index()


def houses(rows: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Return synthetic listings from three districts. The last 1% have a wrong price or area."""
    random = np.random.default_rng(seed)
    districts = np.array(list(_DISTRICTS.values()))
    shares = [district.share for district in _DISTRICTS.values()]
    district = random.choice(len(districts), rows, p=shares)
    _, usual_area, unit_price, usual_age, usual_distance = districts[district].T
    area = usual_area * _noise(random, 0.12, rows)
    table = pd.DataFrame(
        {
            "district": _take_names(list(_DISTRICTS), district),
            "area": area.round(),
            "age": (usual_age * _noise(random, 0.12, rows)).round(),
            "km_to_centre": (usual_distance * _noise(random, 0.1, rows)).round(1),
            "price": (area * unit_price * _noise(random, 0.08, rows)).round(-3),
        }
    )
    faulty_rows = table.index[rows - rows // 100 :]
    table.loc[faulty_rows[::2], "price"] *= 10
    table.loc[faulty_rows[1::2], "area"] *= 4
    return table


def ledger(
    rows: int = 3000, seed: int = 0, fault_share: float = 0.01
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a synthetic year of payments in date order, and the kind of each planted fault by row.

    Vendors have their own sizes of invoice and their own numbering. Some are paid a fixed rent,
    and a few payments are refunds. The faults are `overpaid`, `paid twice` and `bank account`.
    The vendors are the same for every seed.
    """
    random = np.random.default_rng(seed)
    vendors = _vendors(rows)
    table = _sound_payments(rows, vendors, seed, random)
    faults = _plant_payment_faults(table, round(rows * fault_share), random)
    table.insert(0, "payment_id", _numbered_ids(f"P{seed}", rows))
    return table, faults


def vendor_master(rows: int = 3000) -> pd.DataFrame:
    """Return the synthetic master of a ledger of so many rows. Its least used vendor is blocked."""
    vendors = _vendors(rows)
    is_blocked = vendors.index == vendors["share"].idxmin()
    return pd.DataFrame(
        {
            "vendor": vendors["name"],
            "bank_account": vendors["account"],
            "status": np.where(is_blocked, "blocked", "active"),
        }
    )


def _vendors(rows: int) -> pd.DataFrame:
    """Return each vendor's `name`, `trade`, `usual_invoice`, `account` and `share` of payments."""
    count = int(np.clip(rows // _PAYMENTS_PER_VENDOR, _MIN_VENDORS, _MAX_VENDORS))
    random = np.random.default_rng(0)
    trade_names = list(_USUAL_INVOICE_BY_TRADE)
    names = []
    trades = []
    for number in range(count):
        town = _TOWNS[number % len(_TOWNS)]
        trade = trade_names[number // len(_TOWNS) % len(trade_names)]
        namesakes = number // _MIN_VENDORS  # earlier vendors of this town and trade
        names.append(f"{town} {trade} {namesakes + 1}" if namesakes else f"{town} {trade}")
        trades.append(trade)
    usual_in_trade = np.array([_USUAL_INVOICE_BY_TRADE[trade] for trade in trades])
    usual_invoices = usual_in_trade * random.lognormal(0, 0.6, count)
    accounts = _as_accounts(random.choice(10**_ACCOUNT_DIGITS, count, replace=False))
    activity = random.pareto(2, count) + 0.3  # a few vendors get most of the payments
    return pd.DataFrame(
        {
            "name": names,
            "trade": trades,
            "usual_invoice": usual_invoices,
            "account": accounts,
            "share": activity / activity.sum(),
        }
    )


def _sound_payments(
    rows: int, vendors: pd.DataFrame, seed: int, random: np.random.Generator
) -> pd.DataFrame:
    """Return payments without a fault or an id. Each `seed` has its own invoice numbers."""
    vendor = random.choice(len(vendors), rows, p=vendors["share"].to_numpy())
    payees = vendors.take(vendor).reset_index(drop=True)
    variation = np.where(payees["trade"] == _TRADE_WITH_FIXED_RENT, 1, _noise(random, 0.4, rows))
    amount = payees["usual_invoice"].to_numpy() * variation

    # A vendor's numbers skip those of the invoices that went to its other customers.
    first_number = 10_000 + 137 * vendor + 200_000 * seed
    invoice_number = first_number + pd.Series(random.integers(1, 9, rows)).groupby(vendor).cumsum()
    working_day = np.sort(random.integers(_WORKING_DAYS, size=rows))
    is_refund = random.random(rows) < _REFUND_SHARE
    return pd.DataFrame(
        {
            "vendor": payees["name"],
            "category": payees["trade"].str.lower(),
            "bank_account": payees["account"],
            "invoice_no": "INV-" + invoice_number.astype("str"),
            "paid_on": np.busday_offset(_FIRST_DAY, working_day).astype("datetime64[us]"),
            "amount": (amount * np.where(is_refund, _REFUND_FACTOR, 1)).round(2),
        }
    )


def _plant_payment_faults(
    table: pd.DataFrame, count: int, random: np.random.Generator
) -> pd.Series:
    """Plant `count` faults in the table, in place, and return the kind of each by row.

    The first third of the year stays sound, so that every fault has a history to stand out from.
    """
    later_payments = table[len(table) // 3 :]
    candidates = later_payments.index[later_payments["amount"] > 0]
    faulty_rows = np.sort(random.choice(candidates, count, replace=False))
    kinds = pd.Series(np.resize(_LEDGER_FAULTS, count), faulty_rows)

    overpaid = faulty_rows[kinds == "overpaid"]
    factors = random.choice([10, 100], len(overpaid))
    table.loc[overpaid, "amount"] = (table["amount"][overpaid] * factors).round(2)
    diverted = faulty_rows[kinds == "bank account"]
    new_accounts = random.choice(10**_ACCOUNT_DIGITS, len(diverted))
    table.loc[diverted, "bank_account"] = _as_accounts(new_accounts)
    sound_payments = table.drop(faulty_rows).query("amount > 0")
    _pay_again(table, faulty_rows[kinds == "paid twice"], sound_payments)
    return kinds.astype("str").rename("fault").rename_axis("row")


def _pay_again(table: pd.DataFrame, rows: np.ndarray, originals: pd.DataFrame) -> None:
    """Overwrite the table's `rows` with copies of `originals` from some weeks before.

    A copy keeps its row's date. Its invoice number loses the prefix, or in even rows gains an A.
    """
    rows_back = len(table) // 20
    copies = originals.iloc[originals.index.searchsorted(rows - rows_back)].set_axis(rows)
    without_prefix = copies["invoice_no"].str.replace("INV-", "")
    with_suffix = copies["invoice_no"] + "A"
    invoice_numbers = without_prefix.mask(rows % 2 == 0, with_suffix)
    table.loc[rows] = copies.assign(invoice_no=invoice_numbers, paid_on=table["paid_on"])


def _noise(random: np.random.Generator, spread: float, rows: int) -> np.ndarray:
    """Return log-normal factors around 1, with bounded tails so that chance makes no gross error.

    Args:
        random: The generator to draw from.
        spread: About the standard deviation of the factors' logarithms.
        rows: The number of factors.
    """
    return np.exp(spread * _NOISE_BOUND * np.tanh(random.standard_normal(rows) / _NOISE_BOUND))


def _take_names(names: list[str], positions: np.ndarray) -> pd.Series:
    """Return the name at each position, as a column of text."""
    return pd.Series(pd.array(names, dtype="str").take(positions))


def _numbered_ids(prefix: str, count: int) -> pd.Series:
    """Return ids such as C0000001, numbered from 1."""
    return prefix + pd.Series(np.arange(1, count + 1)).astype("str").str.zfill(_ID_DIGITS)


def _as_accounts(numbers: np.ndarray) -> list[str]:
    """Return numbers as bank accounts, with leading zeros."""
    return [f"{number:0{_ACCOUNT_DIGITS}}" for number in numbers]
