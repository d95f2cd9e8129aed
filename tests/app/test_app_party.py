"""The page of a party."""

import re

import pandas as pd


def test_a_party_has_its_documents_its_changed_details_and_its_cases(ann, books, cases, score):
    usual = books.table[books.table["vendor"] == books.vendor].iloc[[0]]
    day = pd.Timestamp("2026-01-15")
    score(
        usual.assign(payment_id="N1", invoice_no="INV-<b>1", paid_on=day, bank_account="00112233")
    )
    ann.act(case := cases(q="909090")[0], "anomaly")
    link = re.search(r'href="(/party[^"]*)"', ann.get(f"/cases/{case['id']}").text)[1]

    page = ann.get(link).text

    assert f"<h1>{books.vendor}</h1>" in page
    assert re.search(r"<td>2026-01-15</td><td>INV-&lt;b&gt;1</td>", page)
    account = usual["bank_account"].item()
    assert re.search(f'{account}<.*class="suspect">00112233</td><td[^>]*>2026-01-15<', page, re.S)
    assert "by ann" in page
    of_party = cases(status="all", party=books.vendor)
    assert page.count('<td class="state">') == len(of_party) > 2
    assert ann.get("/party?name=Nobody").status_code == 404


def test_a_mended_payment_is_shown_as_it_is_now(ann, books, score):
    score(books.table[books.table["payment_id"] == "=1+1"].assign(amount=90.91))
    page = ann.get("/party", params={"name": books.vendor}).text
    documents = page[page.index("<svg") : page.index("</svg>")]
    assert "90.91" in documents and "909,090" not in documents
