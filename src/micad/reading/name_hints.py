"""What a column's name suggests about its content."""

import re
from enum import Enum


class NameHint(Enum):
    """A kind of column name. Its value is a pattern for the name as lower-case words."""

    ID = (
        r"(.* )?(id|uuid|guid|identifier|key|no|nr|number|ref|reference|#)|id .*|.*nummer|"
        r"(id|claim|order|customer|user|account|product|inv(oice)?|policy|trans(action)?|record|"
        r"employee|member|case|item|client|vendor|supplier|patient|store)(id|no|nr| ?num|number)"
    )
    INVOICE_NUMBER = r"(.* )?(inv(oice)?( ?(no|nr|num|number|ref|#))?|ref|reference)"
    ROW_INDEX = r"(.* )?(index|idx|num|seq|serial|rowid|rownames)|row|unnamed \d+|index level \d+"
    CODE = (
        r"(.* )?(code|zip ?\d?|zipcode|postcode|postal|plz|cep|fips|sku|ean|upc|gtin|isbn|mcc|npi|"
        r"phone|iban|barcode)|(code|codigo|código) .*|product|provider|supplier|vendor|customer|"
        r"merchant|block|lot|account|store|branch|department|cost cent(er|re)|procedure|diagnosis|"
        r"cpt|hcpcs|drg|icd ?\d*|(.* )?(codes|industry|occupation)|sector|branche|"
        r"(gegen|sach)?konto( .*)?|.* schlüssel|compte num|comp aux num"
    )
    # The standard lists of industries, occupations and goods, whose codes may hold a point.
    CLASSIFICATION = (
        r"(.* )?(naics|sic|isic|nace|anzsic|cnae|ateco|gics|isco|unspsc|cpv)"
        r"( ?(\d+|codes?|cd|rev|class|group|sector))*"
    )
    QUANTITY = (
        r"(.* )?(amount|amt|price|cost|value|total|fee|bill|salary|income|revenue|balance|quantity|"
        r"qty|count|age|weight|area|sales|days|score)"
    )
    DATE = (
        r"(?!.*\bto date)(.* )?(date|datum|fecha|dob|timestamp|datetime)( .*)?|day|.*datum|"
        r"(.*ed|paid|sent|sold|due|born) (at|on)"
    )
    EVENT = r".*ed|due"  # such as `ordered`, which may hold a date or a quantity

    def fits(self, name: str) -> bool:
        """Return True if the column name is of this kind."""
        return re.fullmatch(self.value, _as_words(name)) is not None


def id_rank(name: str) -> int:
    """Return how strongly a name suggests the records' id, from 0 to 3.

    `id` has 3, `claim_id` has 2, and `invoice_no` has 1.
    """
    patterns = (NameHint.ID.value, "(.* )?id", "id")
    return sum(re.fullmatch(pattern, _as_words(name)) is not None for pattern in patterns)


def _as_words(name: str) -> str:
    """Return a name as lower-case words, such as `policy number` for `PolicyNumber`."""
    spaced = re.sub("([a-z])([A-Z])", r"\1 \2", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced)).lower()
