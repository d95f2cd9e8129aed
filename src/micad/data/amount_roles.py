"""Finding the columns that hold a record's money: amount, sides, quantity, price and currency."""

import re
from itertools import combinations, product

import numpy as np

from micad.data.arithmetic import are_two_sides, entries_balance, find_products, is_total
from micad.data.profile import Profile, best
from micad.data.roles import Roles
from micad.reading.vocabulary import is_named, is_plainly_named, name_rank, value_pattern

_MOST_NUMBERS = 24  # among which formulas are looked for; the time grows with its cube
_CODE_OR_SIGN = re.compile(r"(?<![A-Z])[A-Z]{3}(?![A-Za-z])|[€£$]")

# The rest were chosen on the tuning tables.
_FEWEST_AMOUNTS = 10  # different ones
_AMOUNT_SPREAD = 8  # the ninth decile of money over its first
_NEARLY_ALL = 0.9  # of the cells of a column of currencies, and of the quantities that are whole
_MOST_CURRENCIES = 60
_FIXES_THE_PRICE = 0.6  # an item's price is the same as on its last line at least so often


def is_money(name: str) -> bool:
    """Return True if a column's name suggests an amount of money."""
    return is_named(name, "amount") or names_a_currency(name)


def names_a_currency(name: str) -> bool:
    """Return True if a name has the sign of a currency, or its code in capitals: `Granted (EUR)`.

    In lower case, too many codes are words, such as `pen` and `try`.
    """
    return any(map(value_pattern("currency").fullmatch, _CODE_OR_SIGN.findall(name)))


def find_currency(profile: Profile) -> str | None:
    """Return the column of currencies: by its codes, or by its name. Of two, the more varied."""
    merits: dict[str, tuple] = {}
    for name in profile.categories:
        if not 0 < profile.distinct(name) <= _MOST_CURRENCIES:
            continue
        has_codes = profile.currency_share(name) >= _NEARLY_ALL
        if has_codes or (is_named(name, "currency") and not is_named(name, "detail", "ratio")):
            merits[name] = (has_codes, profile.is_mostly_filled(name), profile.distinct(name))
    return best(merits)


def find_sides(profile: Profile) -> tuple[str | None, str | None]:
    """Return the debit and the credit: two columns of which each record fills one.

    They are named so, or else they balance within the values of some column.
    """
    table = profile.table
    debits = [name for name in profile.numbers if is_named(name, "debit")]
    credits = [name for name in profile.numbers if is_named(name, "credit")]
    for debit, credit in product(debits, credits):
        if are_two_sides(table[debit], table[credit]):
            return debit, credit

    sparse = [
        name
        for name in _likeliest_numbers(profile)
        if (table[name].fillna(0) != 0).mean() < _NEARLY_ALL
        and profile.distinct(name) >= _FEWEST_AMOUNTS
    ]
    for debit, credit in combinations(sparse, 2):
        if are_two_sides(table[debit], table[credit]):
            amounts = signed_amounts(profile, Roles(debit=debit, credit=credit))
            if any(entries_balance(profile.codes(name), amounts) for name in profile.labels):
                return debit, credit
    return None, None


def signed_amounts(profile: Profile, roles: Roles) -> np.ndarray:
    """Return each record's money, in which a credit is negative; zeros if the roles give none."""
    table = profile.table
    if roles.debit and roles.credit:
        debit, credit = table[roles.debit].fillna(0), table[roles.credit].fillna(0)
        credits_are_negative = (credit < 0).sum() > (credit > 0).sum()
        return (debit + credit if credits_are_negative else debit - credit).to_numpy(float)
    if roles.amount:
        return table[roles.amount].to_numpy(float)
    if roles.quantity and roles.unit_price:
        return (table[roles.quantity] * table[roles.unit_price]).to_numpy(float)
    return np.zeros(len(table))


def find_priced_line(profile: Profile, currency: str | None) -> Roles:
    """Return the `quantity` and `unit_price`, and the `amount` if a column is their product."""
    return _line_by_product(profile, currency) or _line_by_names(profile)


def find_item(profile: Profile, unit_price: str | None, taken: set[str | None]) -> str | None:
    """Return what a line is of: a column that is named so, or that fixes the unit price."""
    merits: dict[str, tuple] = {}
    for name in profile.labels:
        if name in taken or not profile.is_mostly_filled(name) or profile.distinct(name) < 2:
            continue
        agreement = profile.agreement(name, unit_price) if unit_price else 0.0
        rank = 0 if is_named(name, "grouping") else name_rank(name, "item")
        if rank or agreement >= _FIXES_THE_PRICE:
            repeats = profile.distinct_share(name) < _NEARLY_ALL
            merits[name] = (repeats, rank, agreement)
    return best(merits)


def find_amount(profile: Profile, roles: Roles) -> str | None:
    """Return the number that is named as money, or is in cents and spans an order of magnitude.

    A total comes before its parts, and an amount in the record's currency before a converted one.
    Where there is only a debit and a credit, it is the side that more of the parties' records use.
    """
    table = profile.table
    taken = (roles.quantity, roles.unit_price, roles.debit, roles.credit)
    has_currencies = bool(roles.currency and profile.distinct(roles.currency) > 1)
    likeliest = _likeliest_numbers(profile)
    has_money = any(map(is_money, likeliest)) or any(map(profile.is_in_cents, likeliest))
    merits: dict[str, tuple] = {}
    for name in likeliest:
        if name in taken or not profile.is_mostly_filled(name):
            continue
        if profile.distinct(name) < _FEWEST_AMOUNTS or is_plainly_named(name, "quantity"):
            continue
        low, high = table[name].abs().clip(upper=1e100).quantile([0.1, 0.9])
        looks_like_money = profile.is_in_cents(name) and high > _AMOUNT_SPREAD * low
        sums_others = has_money and is_total(table[likeliest], name)
        if is_money(name) or looks_like_money or (sums_others and profile.is_in_cents(name)):
            merits[name] = (
                not _is_side_amount(name),
                sums_others,
                not (has_currencies and is_named(name, "converted")),
                name_rank(name, "amount"),
                looks_like_money,
                high,
            )
    amount = best(merits)
    if roles.debit and roles.credit:
        if amount and _repeats_the_sides(profile, roles, amount):
            return amount
        records = table[table[roles.entity].notna()] if roles.entity else table
        return max(roles.debit, roles.credit, key=lambda side: (records[side].abs() > 0).sum())
    if amount and roles.quantity and roles.unit_price:
        return amount if _follows_the_product(profile, roles, amount) else None
    return amount


def _is_side_amount(name: str) -> bool:
    """Return True if a name suggests a tax, a balance, a budget or the like."""
    return is_named(name, "side_amount") and not is_named(name, "with_tax")


def _repeats_the_sides(profile: Profile, roles: Roles, amount: str) -> bool:
    """Return True if a column mostly equals the debit or the credit, but for its sign."""
    sizes = np.abs(signed_amounts(profile, roles))
    return bool(np.isclose(profile.table[amount].abs(), sizes).mean() >= _NEARLY_ALL)


def _follows_the_product(profile: Profile, roles: Roles, amount: str) -> bool:
    """Return True if a column is mostly within a factor of two of quantity times price."""
    table = profile.table
    ratios = (table[amount] / (table[roles.quantity] * table[roles.unit_price])).abs()
    return not _is_side_amount(amount) and bool(ratios.between(0.5, 2).mean() > 0.5)


def _likeliest_numbers(profile: Profile) -> list[str]:
    """Return the numbers, in the table's order; of very many, those named as money come first."""
    if len(profile.numbers) <= _MOST_NUMBERS:
        return profile.numbers
    by_name = sorted(
        profile.numbers, key=lambda name: -name_rank(name, "amount") - name_rank(name, "quantity")
    )
    return by_name[:_MOST_NUMBERS]


def _line_by_product(profile: Profile, currency: str | None) -> Roles | None:
    """Return the roles in a product of a quantity and a price, or None if there is none.

    Neither factor may be a tax rate or an exchange rate. The latter is close to constant for each
    currency.
    """
    lines = []
    for result, *factors in find_products(profile.table[_likeliest_numbers(profile)]):
        if _is_side_amount(result) or any(is_named(name, "ratio") for name in factors):
            continue
        if currency and any(_is_exchange_rate(profile, name, currency) for name in factors):
            continue
        price, quantity = sorted(factors, key=lambda name: _merits_as_quantity(profile, name))
        is_counted = is_named(quantity, "quantity") or profile.whole_share(quantity) >= _NEARLY_ALL
        is_priced = is_money(result) or is_money(price)
        if is_priced or (is_counted and profile.is_in_cents(price)):
            lines.append(Roles(amount=result, quantity=quantity, unit_price=price))
    return max(lines, key=lambda line: name_rank(str(line.amount), "amount"), default=None)


def _merits_as_quantity(profile: Profile, name: str) -> tuple:
    """Return what speaks for a factor being the quantity, the most telling first."""
    return (
        name_rank(name, "quantity") - name_rank(name, "unit_price"),
        profile.whole_share(name),
        -profile.table[name].abs().median(),
    )


def _is_exchange_rate(profile: Profile, name: str, currency: str) -> bool:
    """Return True if a number is 1 for one currency, and within a factor of two for each other."""
    deciles = profile.table.groupby(currency)[name].quantile(np.array([0.1, 0.9])).unstack()
    low, high = deciles[0.1], deciles[0.9]
    return len(deciles) > 1 and bool(((low == 1) & (high == 1)).any() and (high < 2 * low).all())


def _line_by_names(profile: Profile) -> Roles:
    """Return the quantity and the unit price that are named so.

    A column that is only called a price is the line's total if it grows with the quantity.
    """
    numbers = [name for name in profile.numbers if profile.is_mostly_filled(name)]
    prices = [name for name in numbers if is_named(name, "unit_price")]
    price = best({name: (name_rank(name, "unit_price"),) for name in prices})
    quantities = [name for name in numbers if is_named(name, "quantity") and name not in prices]
    quantity = best({name: (name_rank(name, "quantity"),) for name in quantities})
    if price and not quantity and profile.is_in_cents(price):
        # Beside a price in cents, an `amount` that is always whole counts things.
        counts = [name for name in numbers if is_plainly_named(name, "amount")]
        quantity = next((name for name in counts if profile.whole_share(name) == 1), None)
    if price and not is_plainly_named(price, "unit_price"):
        is_line_total = not quantity or _grows_with(profile, price, quantity)
        if is_line_total or is_named(price, "side_amount") or name_rank(price, "amount") > 1:
            price = None
    if (
        quantity
        and not price
        and not (is_plainly_named(quantity, "quantity") or is_money(quantity))
    ):
        quantity = None
    return Roles(quantity=quantity, unit_price=price)


def _grows_with(profile: Profile, price: str, quantity: str) -> bool:
    """Return True if an item's price varies less once it is divided by the quantity."""
    sizes = profile.table[[price, quantity]].abs()
    logs = np.log(sizes[((sizes > 0) & np.isfinite(sizes)).all(axis=1)])
    item = find_item(profile, price, taken=set())
    if item:
        logs -= logs.groupby(profile.table[item]).transform("mean")
    return bool((logs[price] - logs[quantity]).var() < logs[price].var())
