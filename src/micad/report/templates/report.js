"use strict";
const FIRST = 12; // cases that show before "Show all"
const byId = (id) => document.getElementById(id);
// Text as a search compares it: in small letters, and with 1010 for 1,010.
const plain = (text) => text.toLowerCase().replace(/(?<=\d),(?=\d{3})/g, "");

// Returns the table row with the evidence on the case at this rank, whose own row is `line`.
function evidence(rank, line) {
  const panel = document.createElement("tr"), cell = panel.insertCell();
  const stored = byId(`case-${rank}`)?.content.cloneNode(true) ?? new DocumentFragment();
  panel.className = "case";
  cell.colSpan = line.cells.length;
  if (!stored.querySelector(".record")) {
    const note = stored.appendChild(document.createElement("p"));
    note.className = "note finding";
    note.append("For the whole record and comparable ones: "
      + `micad explain --row ${line.dataset.row} --run ${byId("queue").dataset.run}`);
  }
  cell.append(stored);
  return panel;
}

// Lets the queue be searched and sorted, and its cases be opened.
function startQueue(table) {
  const body = table.tBodies[0];
  const cases = [...body.rows].map((line, rank) => ({
    line, rank, panel: null,
    text: plain([...line.cells].map((cell) => cell.textContent).join(" ")),
  }));
  let limit = FIRST;

  function show() {
    const words = plain(byId("search").value).split(/\s+/);
    let matching = 0;
    for (const { line, panel, text } of cases) {
      const matches = words.every((word) => text.includes(word));
      matching += matches;
      for (const row of panel ? [line, panel] : [line]) {
        row.hidden = !matches;
        row.classList.toggle("later", matching > limit);
      }
    }
    byId("all").hidden = matching <= limit;
    byId("all").textContent = `Show all ${matching.toLocaleString("en")}`;
    byId("shown").textContent = matching < cases.length
      ? `${matching.toLocaleString("en")} of ${cases.length.toLocaleString("en")} match.` : "";
  }

  function toggle(item) {
    item.panel?.remove();
    item.panel = item.panel ? null : evidence(item.rank, item.line);
    if (item.panel) item.line.after(item.panel);
    item.line.classList.toggle("open", Boolean(item.panel));
    item.line.querySelector("button").ariaExpanded = Boolean(item.panel);
  }

  function sort(head) {
    const kind = head.dataset.sort, collator = new Intl.Collator("en", { numeric: true });
    const falling = head.ariaSort ? head.ariaSort === "ascending" : kind !== "text";
    for (const other of head.parentNode.cells) other.ariaSort = null;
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
  byId("all").onclick = () => {
    const first = cases.find(({ line }) => !line.hidden && line.classList.contains("later"));
    limit = Infinity;
    show();
    first.line.querySelector("button").focus();
  };
  show();
}

if (byId("queue")) startQueue(byId("queue"));
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
