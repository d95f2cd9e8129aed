"""Finding what a record is and what its columns mean, where the settings do not say."""

from copy import copy
from dataclasses import replace
from typing import Any

from micad.config import InputError
from micad.config.settings import NO_COLUMN, ROLE_SETTINGS
from micad.data import amount_roles, party_roles, posting_roles
from micad.data.profile import Profile
from micad.data.related.predictors import role_to_fill
from micad.data.roles import DATE_ROLES, NUMBER_ROLES, RecordType, Roles
from micad.reading.vocabulary import is_named, is_plainly_named, name_rank
from micad.schemas.columns import own_columns
from micad.schemas.recipe import Recipe

# These were chosen on the tuning tables.
_MOST_NUMBERS = 3  # in a table that is taken for a ledger by its values alone
_MOST_DOCUMENTS_OF_LINES = 0.95  # over records; with more, a record is a whole document

# The term of the vocabulary for what says which kind of cost a record is, where no account does.
_IN_PLACE_OF_AN_ACCOUNT = {"payroll": "job", "claim": "kind_of_claim"}


def find_roles(recipe: Recipe) -> Roles:
    """Return the roles that the settings name, and for business records also those found.

    In any other table, and under the classic method, nothing is guessed.
    """
    settings, profile = recipe.settings, Profile(recipe)
    with_related = (
        Profile(recipe, related=True) if any(c.table for c in recipe.columns) else profile
    )
    roles = _configured_roles(recipe, with_related)
    if settings.method == "calibrated":
        fixed = {
            role
            for role in ROLE_SETTINGS
            if getattr(roles, role) or getattr(settings, role) == NO_COLUMN
        }
        from_tables = _roles_from_tables(recipe, with_related, fixed)
        guessed = _Search(profile, replace(roles, **from_tables), fixed | set(from_tables)).run()
        if guessed.record != "other":
            roles = guessed
            roles.inferred = [
                role for role in ROLE_SETTINGS if getattr(roles, role) and role not in fixed
            ]
    if not roles.entity or roles.entity_name == roles.entity:
        roles.entity_name = None
    elif not roles.entity_name and settings.entity_name != NO_COLUMN:
        roles.entity_name = party_roles.find_party_name(profile, roles.entity)
        roles.entity_name = roles.entity_name or _name_in_master(recipe, roles.entity)
    roles.materiality = settings.materiality or 0.0  # its default follows from the money
    return roles


class _Search:
    """The search for each role in turn, in which later ones build on earlier ones.

    Attributes:
        profile: The table.
        roles: Those that are settled so far.
        fixed: The names of the roles that the settings give a column, or none.
    """

    def __init__(self, profile: Profile, roles: Roles, fixed: set[str]) -> None:
        """Start from the roles that the settings give."""
        self.profile = profile
        self.roles = roles
        self.fixed = fixed

    def run(self) -> Roles:
        """Return all roles. Their `record` is `other` if they make no business record."""
        profile, roles = self.profile, self.roles
        if not profile.numbers:
            return roles
        self._find_lines()
        if not (roles.amount or roles.unit_price or amount_roles.find_amount(profile, roles)):
            return roles
        self._offer("date", self._find_date())
        self._offer("user", posting_roles.find_user(profile))
        self._offer("entity", party_roles.find_party(profile, roles))
        self._offer("amount", roles.amount or amount_roles.find_amount(profile, roles))
        self._offer("account", posting_roles.find_account(profile, self._taken()))
        self._offer("document", posting_roles.find_document(profile, roles))

        is_journal = self._is_journal()
        if not roles.entity and not is_journal and self._may_be_ledger_by_values():
            self._offer("entity", party_roles.find_unnamed_party(profile, self._taken()))
        if roles.entity:
            self._offer("reference", posting_roles.find_reference(profile, roles))
        self._offer("entered", posting_roles.find_entered(profile, roles.date))
        roles.record = "journal line" if is_journal else self._record_type()
        if not roles.account and roles.record in _IN_PLACE_OF_AN_ACCOUNT:
            term = _IN_PLACE_OF_AN_ACCOUNT[roles.record]
            self._offer("account", posting_roles.find_account(profile, self._taken(), term))
        return roles

    def _find_date(self) -> str | None:
        """Return the records' date, among those that are not set as the day of entry."""
        profile = copy(self.profile)
        profile.dates = [name for name in profile.dates if name != self.roles.entered]
        return posting_roles.find_date(profile)

    def _find_lines(self) -> None:
        """Settle the currency, the debit and credit, and the quantity, price and item."""
        profile, roles = self.profile, self.roles
        self._offer("currency", amount_roles.find_currency(profile))
        debit, credit = amount_roles.find_sides(profile)
        self._offer("debit", debit)
        self._offer("credit", credit)
        line = amount_roles.find_priced_line(profile, roles.currency)
        self._offer("quantity", line.quantity)
        self._offer("unit_price", line.unit_price)
        self._offer("amount", line.amount)
        if roles.quantity or roles.unit_price:
            self._offer("item", amount_roles.find_item(profile, roles.unit_price, self._taken()))

    def _offer(self, role: str, name: str | None) -> None:
        """Give a role to a column, unless the settings fix the role or give the column another.

        An invoice number may be the document too, a side the amount, and a name the party.
        """
        exclusive = self.fixed - {"document", "reference", "entity_name"}
        configured = {getattr(self.roles, other) for other in exclusive}
        is_a_side = role == "amount" and name in (self.roles.debit, self.roles.credit)
        may_share = is_a_side or role in ("debit", "credit")
        if role not in self.fixed and (name not in configured or may_share):
            setattr(self.roles, role, name)

    def _taken(self) -> set[str | None]:
        """Return the columns that have a role so far."""
        return {getattr(self.roles, role) for role in ROLE_SETTINGS}

    def _is_journal(self) -> bool:
        """Return True if entries balance, or if there are two sides and an account but no party."""
        roles = self.roles
        has_sides = bool(roles.debit and roles.credit and roles.account)
        return (has_sides and not roles.entity) or posting_roles.is_balanced(self.profile, roles)

    def _may_be_ledger_by_values(self) -> bool:
        """Return True if the table has a date, an amount in cents, and few other numbers."""
        roles = self.roles
        if not (roles.date and roles.amount) or len(self.profile.numbers) > _MOST_NUMBERS:
            return False
        return self.profile.is_in_cents(roles.amount) and not self._mentions("claim")

    def _mentions(self, term: str) -> bool:
        """Return True if the name of a number, a date or the id fits a term of the vocabulary."""
        profile = self.profile
        return any(
            is_named(name, term) for name in (*profile.numbers, *profile.dates, profile.id or "")
        )

    def _record_type(self) -> RecordType:
        """Return what a record is, in a table that is no journal."""
        roles = self.roles
        if roles.quantity and roles.unit_price and (roles.entity or roles.document or roles.item):
            return "payroll" if self._mentions("payroll") else "invoice line"
        if not roles.amount:
            return "other"
        if roles.quantity and roles.item and (roles.entity or roles.document):
            return "invoice line"
        is_named_money = amount_roles.is_money(roles.amount) or "amount" in self.fixed
        is_sum = _names_a_sum(roles.amount)
        is_pay = is_named(roles.amount, "payroll") or (is_sum and self._mentions("payroll"))
        if is_pay and (is_sum or roles.is_ledger or self._is_mostly_money()):
            return "payroll"
        if is_named_money and self._mentions("claim"):
            return "claim"
        if roles.is_ledger:
            return "invoice line" if self._has_invoice_lines() else "payment"
        return "payment" if self._is_payment_by_names() else "other"

    def _is_payment_by_names(self) -> bool:
        """Return True if a table without a party or without a date is one of payments all the same.

        The less the amount's name says, the more the other roles must.
        """
        roles = self.roles
        amount = str(roles.amount)
        if roles.entity and is_plainly_named(roles.entity, "party"):
            return True
        if roles.entity or roles.document or roles.account:
            return _names_a_sum(amount)
        if roles.date and is_plainly_named(amount, "amount"):
            return True
        return _names_a_sum(amount) and self._is_mostly_money()

    def _is_mostly_money(self) -> bool:
        """Return True if at least half of the numbers, years apart, are named as money.

        One must be so beyond doubt: a `total` may be of anything, unlike an `amount` or a
        `total in EUR`.
        """
        numbers = [name for name in self.profile.numbers if not is_named(name, "year")]
        money = [name for name in numbers if amount_roles.is_money(name)]
        is_beyond_doubt = any(
            is_plainly_named(name, "amount") or amount_roles.names_a_currency(name)
            for name in money
        )
        return is_beyond_doubt and 2 * len(money) >= len(numbers)

    def _has_invoice_lines(self) -> bool:
        """Return True if there are invoice numbers, and documents that have several lines."""
        roles = self.roles
        if not (roles.document and roles.reference) or roles.debit:
            return False
        return self.profile.distinct_share(roles.document) < _MOST_DOCUMENTS_OF_LINES


def _roles_from_tables(recipe: Recipe, profile: Profile, fixed: set[str]) -> dict[str, Any]:
    """Return the party and the currency, where only a related table has them."""
    roles: dict[str, Any] = {}
    for column in recipe.columns:
        if column.table and column.name in profile.categories:
            role = role_to_fill(column, own_columns(recipe.columns))
            if role and role not in fixed:
                roles.setdefault(role, column.name)
    return roles


def _name_in_master(recipe: Recipe, party: str) -> str | None:
    """Return the joined column with the party's name, if the party is the key to a master."""
    masters = {column.table for column in recipe.columns if column.joins == party}
    for column in recipe.columns:
        is_a_name = is_named(column.own_name, "name") and not is_named(column.own_name, "detail")
        if (
            column.table in masters
            and is_a_name
            and not column.joins
            and column.name in recipe.reference
        ):
            return column.name
    return None


def _configured_roles(recipe: Recipe, profile: Profile) -> Roles:
    """Return the roles whose setting names a column that can have them."""
    entered = recipe.settings.entered
    if any(column.name == entered and column.kind != "date" for column in recipe.columns):
        raise InputError(
            f"The day of entry '{entered}' is not a column of dates. Name one that is."
        )
    roles = Roles()
    for role in ROLE_SETTINGS:
        usable = list(profile.table)
        if role in NUMBER_ROLES:
            usable = profile.numbers
        elif role in DATE_ROLES:
            usable = profile.dates
        name = getattr(recipe.settings, role)
        if name in usable:
            setattr(roles, role, name)
    return roles


def _names_a_sum(name: str) -> bool:
    """Return True for a name such as `amount` or `total`, and False for `price` or `salary`."""
    return name_rank(name, "amount") > 1
