"use strict";
// Users' text enters the page through `append` alone, so it is never read as markup.
const FIRST = 12;
const byId = (id) => document.getElementById(id);

function make(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

function scale(text, expected, [value, middle, low, high]) {
  const at = (share) => ({ left: `${100 * share}%` });
  const label = (share) => ({ ...at(share), transform: `translateX(${-100 * share}%)` });
  return make("div", "scale",
    styled(make("i", "band"), { ...at(low), width: `calc(${100 * (high - low)}% + 6px)` }),
    styled(make("i", "tick"), at(middle)),
    styled(make("i", "dot"), at(value)),
    styled(make("span", "hot", text), label(value)),
    styled(make("span", "usual", `expected ${expected}`), label(middle)));
}

function finding([name, text, expected, points]) {
  const words = points ? [] : [" is ", make("b", "hot", text), `; expected ${expected}`];
  const drawn = points ? [scale(text, expected, points)] : [];
  return make("div", "finding", make("p", "", make("b", "", name), ...words), ...drawn);
}

function sum(terms, score) {
  const most = Math.max(...terms.map(([, points]) => Math.abs(points))) || 1;
  const line = (className, name, points, ...bar) => make("tr", className,
    make("td", "", name), make("td", "meter", ...bar), make("td", "n", points.toFixed(1)));
  // The largest term takes up the rounding, so that the figures shown add up.
  const tenths = terms.map(([, points]) => Math.round(10 * points));
  const largest = terms.findIndex(([, points]) => Math.abs(points) === most);
  if (terms.length) tenths[Math.max(largest, 0)] += Math.round(10 * score) - tenths.reduce((a, b) => a + b);
  const lines = terms.map(([name, points], k) => line("", name, tenths[k] / 10,
    styled(make("i", points < 0 ? "less" : ""), { width: `${100 * Math.abs(points) / most}%` })));
  const threshold = byId("queue").dataset.threshold;
  return [
    make("table", "", ...lines, line("sum", "Score", score)),
    make("p", "note", `Records above ${threshold} are flagged.`),
  ];
}

function surroundings([record, peers, compared, comparables], suspects) {
  const mark = (name) => (suspects.some(([each]) => each === name) ? "suspect" : "");
  const header = make("tr", "", ...["", ...compared].map((name) => make("th", "", name)));
  const lines = comparables.map((values, k) => make("tr", k ? "" : "own",
    make("td", "note", k ? "similar" : "this\u00a0record"),
    ...values.map((text, place) => make("td", k ? "" : mark(compared[place]), text))));
  const values = record.map(([name, text, expected]) => make("div", mark(name),
    make("dt", "", name), make("dd", "", text),
    ...(expected ? [make("dd", "", `expected ${expected}`)] : [])));
  return [
    make("div", "wide", make("h4", "", "Comparable records"),
      make("div", "scroll", make("table", "", header, ...lines))),
    make("p", "wide", make("b", "", "Peer group: "), peers),
    make("div", "wide", make("h4", "", "The whole record"),
      make("dl", "record", ...values)),
  ];
}

function evidence([row, score, suspects, terms, detail, findings], columns) {
  const command = `micad explain --row ${row} --run ${byId("queue").dataset.run}`;
  const rest = detail ? surroundings(detail, suspects)
    : [make("p", "wide note", "For the whole record and comparable ones: ", make("code", "", command))];
  const cell = make("td", "", make("div", "evidence",
    make("div", "wide", ...findings.flatMap(([check, message, others]) => [
      make("p", "", make("b", "", `${check}: `), message), ...others.map((text) => make("p", "note", text))])),
    make("div", "", make("h4", "", "Against what was expected"), ...suspects.map(finding)),
    make("div", "", make("h4", "", "How the score adds up"), ...sum(terms, score)), ...rest));
  cell.colSpan = columns;
  return make("tr", "case", cell);
}

function startQueue(table) {
  const data = JSON.parse(byId("data").textContent), body = table.tBodies[0];
  const cases = [...body.rows].map((line, rank) => ({
    line, rank, panel: null,
    text: [...line.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
  }));
  let limit = FIRST;

  function show() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    let found = 0;
    for (const { line, panel, text } of cases) {
      const matches = words.every((word) => text.includes(word));
      found += matches;
      for (const each of panel ? [line, panel] : [line]) {
        each.hidden = !matches;
        each.classList.toggle("later", found > limit);
      }
    }
    byId("all").hidden = found <= limit;
    byId("all").textContent = `Show all ${found.toLocaleString("en")}`;
    byId("shown").textContent = found < cases.length
      ? `${found.toLocaleString("en")} of ${cases.length.toLocaleString("en")} match.` : "";
  }

  function toggle(item) {
    item.panel?.remove();
    item.panel = item.panel ? null : evidence(data[item.rank], item.line.cells.length);
    if (item.panel) item.line.after(item.panel);
    item.line.classList.toggle("open", Boolean(item.panel));
    item.line.querySelector("button").ariaExpanded = Boolean(item.panel);
  }

  function sort(head) {
    const kind = head.dataset.sort, collator = new Intl.Collator("en", { numeric: true });
    const falling = head.ariaSort ? head.ariaSort === "ascending" : kind !== "text";
    for (const each of head.parentNode.cells) each.ariaSort = null;
    head.ariaSort = falling ? "descending" : "ascending";
    for (const item of cases) {
      const { textContent, dataset: { v } } = item.line.cells[head.cellIndex];
      item.key = kind === "text" ? textContent : kind === "size" ? Math.abs(v) : Number(v);
      item.blank = v === "";
    }
    const order = kind === "text" ? collator.compare : (a, b) => a - b;
    cases.sort((a, b) => a.blank - b.blank || (falling ? -1 : 1) * order(a.key, b.key) || a.rank - b.rank);
    body.replaceChildren(...cases.flatMap(({ line, panel }) => (panel ? [line, panel] : [line])));
    show();
  }

  for (const item of cases) {
    // Dragging over an id, to copy it, is no click.
    item.line.onclick = (event) => (!event.detail || getSelection().isCollapsed) && toggle(item);
  }
  for (const head of table.tHead.rows[0].cells) head.onclick = () => sort(head);
  byId("search").oninput = show;
  byId("all").onclick = () => { limit = Infinity; show(); };
  show();
}

if (byId("queue")) startQueue(byId("queue"));
addEventListener("beforeprint", () => {
  for (const each of document.querySelectorAll("details")) each.open = true;
});
