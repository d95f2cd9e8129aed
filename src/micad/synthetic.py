"""Synthetic tables for the demo, the docs and the tests. The same seed gives the same table."""

import numpy as np
import pandas as pd

from micad.config import InputError

# Region: the level of its prices.
_REGIONS = {"North": 0.95, "South": 0.9, "East": 1.0, "West": 1.25}
# Treatment: the fixed cost, the cost of a day, and the factor on the days of care.
_TREATMENTS = {
    "rest": (90, 6, 0.7),
    "physiotherapy": (260, 32, 1.2),
    "cast": (750, 18, 1.0),
    "dressing": (180, 45, 0.9),
    "surgery": (6200, 95, 1.8),
}
# Injury: its share, the usual days of care, and the share of each treatment above.
_INJURIES = {
    "sprain": (0.28, 10, (0.55, 0.45, 0, 0, 0)),
    "whiplash": (0.24, 22, (0.25, 0.75, 0, 0, 0)),
    "fracture": (0.2, 40, (0, 0, 0.65, 0, 0.35)),
    "burn": (0.14, 16, (0, 0, 0, 0.8, 0.2)),
    "concussion": (0.14, 8, (1, 0, 0, 0, 0)),
}
# District: its share, the usual area in square metres, price of one, age, and km to the centre.
_DISTRICTS = {
    "Centre": (0.35, 60, 5200, 70, 2),
    "Suburb": (0.45, 130, 3100, 30, 11),
    "Coast": (0.2, 230, 4300, 8, 24),
}
# Trade: the usual invoice. The first is paid a fixed rent.
_TRADES = {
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
_PLACES = ["Northgate", "Harbour"]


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
    faulty = random.choice(rows, round(rows * fault_share), replace=False)
    return table, _plant_faults(table, faulty, random)


def houses(rows: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Return synthetic listings from three districts. The last 1% have a wrong price or area."""
    random = np.random.default_rng(seed)
    share, area, rate, age, distance = np.array(list(_DISTRICTS.values())).T
    district = random.choice(len(share), rows, p=share)
    size = area[district] * _noise(random, 0.12, rows)
    table = pd.DataFrame(
        {
            "district": _names(list(_DISTRICTS), district),
            "area": size.round(),
            "age": (age[district] * _noise(random, 0.12, rows)).round(),
            "km_to_centre": (distance[district] * _noise(random, 0.1, rows)).round(1),
            "price": (size * rate[district] * _noise(random, 0.08, rows)).round(-3),
        }
    )
    odd = table.index[rows - rows // 100 :]
    table.loc[odd[::2], "price"] *= 10
    table.loc[odd[1::2], "area"] *= 4
    return table


def ledger(
    rows: int = 3000, seed: int = 0, fault_share: float = 0.01
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a synthetic year of payments in date order, and the kind of each planted fault by row.

    Vendors have their own sizes of invoice and their own numbering. Some are paid a fixed rent,
    and a few payments are refunds. The faults are `overpaid`, `paid twice` and `bank account`.
    The vendors are the same for every seed.
    """
    random, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    count = int(np.clip(rows // 40, 20, 20_000))
    names = [
        f"{_PLACES[k % len(_PLACES)]} {list(_TRADES)[k // 2 % len(_TRADES)]}"
        + f" {k // 20 + 1}" * (k >= 20)
        for k in range(count)
    ]
    trade = np.arange(count) // 2 % len(_TRADES)
    usual = np.array(list(_TRADES.values()))[trade] * fixed.lognormal(0, 0.6, count)
    accounts = [f"{each:08}" for each in fixed.choice(10**8, count, replace=False)]
    weights = fixed.pareto(2, count) + 0.3
    vendor = random.choice(count, rows, p=weights / weights.sum())
    amount = usual[vendor] * np.where(trade[vendor] == 0, 1, _noise(random, 0.4, rows))
    number = (
        10_000
        + 137 * vendor
        + 200_000 * seed
        + pd.Series(random.integers(1, 9, rows)).groupby(vendor).cumsum()
    )
    days = np.sort(random.integers(261, size=rows))
    table = pd.DataFrame(
        {
            "vendor": _names(names, vendor),
            "category": _names(list(_TRADES), trade[vendor]).str.lower(),
            "bank_account": _names(accounts, vendor),
            "invoice_no": "INV-" + number.astype("str"),
            "paid_on": np.busday_offset(np.datetime64("2025-01-01"), days).astype("datetime64[us]"),
            "amount": (amount * np.where(random.random(rows) < 0.02, -0.3, 1)).round(2),
        }
    )
    later = table.index[rows // 3 :][table["amount"][rows // 3 :] > 0]
    faulty = np.sort(random.choice(later, round(rows * fault_share), replace=False))
    kinds = pd.Series(
        np.resize(["overpaid", "paid twice"] * 3 + ["bank account"], len(faulty)), faulty
    )
    overpaid, twice, diverted = (
        faulty[kinds == each] for each in ("overpaid", "paid twice", "bank account")
    )
    table.loc[overpaid, "amount"] = (
        table["amount"][overpaid] * random.choice([10, 100], len(overpaid))
    ).round(2)
    table.loc[diverted, "bank_account"] = [
        f"{each:08}" for each in random.choice(10**8, len(diverted))
    ]
    sources = table.drop(faulty).query("amount > 0")
    copies = sources.iloc[sources.index.searchsorted(twice - rows // 20)].set_axis(twice)
    copies["invoice_no"] = (
        copies["invoice_no"]
        .str.replace("INV-", "")
        .mask(twice % 2 == 0, copies["invoice_no"] + "A")
    )
    table.loc[twice] = copies.assign(paid_on=table["paid_on"])
    table.insert(
        0, "payment_id", f"P{seed}" + pd.Series(np.arange(1, rows + 1)).astype("str").str.zfill(7)
    )
    return table, kinds.astype("str").rename("fault").rename_axis("row")


def _noise(random: np.random.Generator, spread: float, rows: int) -> np.ndarray:
    """Log-normal factors with bounded tails, so that chance alone makes no gross error."""
    return np.exp(spread * 4 * np.tanh(random.standard_normal(rows) / 4))


def _names(names: list[str], codes: np.ndarray) -> pd.Series:
    return pd.Series(pd.array(names, dtype="str").take(codes))


def _sound_claims(rows: int, random: np.random.Generator) -> pd.DataFrame:
    providers = int(np.clip(rows // 100, 4, 400))
    provider = random.integers(providers, size=rows)
    region = provider % len(_REGIONS)
    shares, usual_days, mixes = (np.array(part) for part in zip(*_INJURIES.values(), strict=True))
    injury = random.choice(len(shares), rows, p=shares)
    treatment = (random.random((rows, 1)) > mixes.cumsum(axis=1)[injury, :-1]).sum(axis=1)
    fixed, daily, length = np.array(list(_TREATMENTS.values()))[treatment].T
    surgery = treatment == list(_TREATMENTS).index("surgery")

    age = (18 + 67 * random.beta(2, 3, rows)).round()
    days = np.ceil(usual_days[injury] * length * (0.6 + age / 110) * _noise(random, 0.25, rows))
    level = np.array(list(_REGIONS.values()))[region] * np.where(surgery, 0.7 + age / 140, 1)
    bill = ((fixed + daily * days) * level * _noise(random, 0.2, rows)).round(2)
    medicines = ((15 + days * np.where(surgery, 7, 2.5)) * _noise(random, 0.3, rows)).round(2)
    by_ambulance = random.random(rows) < np.where(surgery, 0.6, 0.1)
    fee = np.where(by_ambulance, 180 * _noise(random, 0.2, rows), 0).round()

    claimed_on = np.datetime64("2025-01-01") + random.integers(365, size=rows)
    injured_on = claimed_on - (days + random.integers(2, 21, rows)).astype(int)
    ward = _names(
        ["general", "orthopaedic", "burns"], np.select([injury == 2, injury == 3], [1, 2])
    )
    return pd.DataFrame(
        {
            "claim_id": "C" + pd.Series(np.arange(1, rows + 1)).astype("str").str.zfill(7),
            "provider": _names([f"P{number + 1:03}" for number in range(providers)], provider),
            "region": _names(list(_REGIONS), region),
            "injury": _names(list(_INJURIES), injury),
            "treatment": _names(list(_TREATMENTS), treatment),
            "ward": ward.mask(random.random(rows) < 0.3, "general").where(surgery),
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


def _plant_faults(table: pd.DataFrame, rows: np.ndarray, random: np.random.Generator) -> pd.Series:
    """Spoil `rows` of `table` in place, with each kind of fault in turn."""
    columns = np.array(["bill", "total", "treatment", "age", "injured_on"])
    wrong = columns[np.arange(len(rows)) % len(columns)]
    slipped, padded, contradicted, impossible, mistyped = (rows[wrong == name] for name in columns)

    table.loc[slipped, "bill"] *= random.choice([0.1, 10, 100], len(slipped))
    table.loc[padded, "total"] *= random.uniform(1.5, 3, len(padded))
    table[["bill", "total"]] = table[["bill", "total"]].round(2)
    serious = table.loc[contradicted, "injury"].isin(["fracture", "burn"])
    table.loc[contradicted, "treatment"] = np.where(serious, "rest", "surgery")
    table.loc[impossible, "age"] += random.choice([120, 200, 400], len(impossible))
    table.loc[mistyped, "injured_on"] -= pd.DateOffset(years=10)
    return pd.Series(wrong, index=pd.Index(rows, name="row"), name="column").sort_index()
