"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];
const FIELDS = "input:not([type=radio], [type=checkbox], [type=file]), select, textarea";
let leaving = false;

function move(step) {
  const links = all("main table.rows tbody tr").map((row) => row.querySelector("a")).filter(Boolean);
  const place = links.findIndex((each) => each.closest("tr").contains(document.activeElement));
  links[Math.max(0, Math.min(place + step, links.length - 1))]?.focus();
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const step = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[key];
  if (step && !["date", "radio"].includes(target.type)) {
    document.querySelector("[data-steps] label:has(:checked)")?.[step]?.querySelector("input")?.click();
  }
  if (target.matches(FIELDS)) {
    const sends = !target.matches("textarea") || event.ctrlKey || event.metaKey;
    if (key === "Escape") target.blur();
    if (key === "Enter" && sends) {
      event.preventDefault();
      // A field sends its form by the button beside it.
      const button = target.closest(".pair")?.querySelector("button");
      target.form.requestSubmit(button ?? target.form.querySelector("button"));
    }
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const control = all("[data-key]").find((each) => each.dataset.key === key && !each.closest("[hidden]"));
  if (control) {
    event.preventDefault();
    // A key that is held down must not decide on cases that nobody has seen.
    if (control.matches(FIELDS)) control.focus();
    else if (!event.repeat) control.click();
  } else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "t") target.closest("tr")?.querySelector(".tick input")?.click();
});

addEventListener("submit", (event) => {
  if (leaving) event.preventDefault();
  leaving = event.target.method === "post";
});
addEventListener("pageshow", () => { leaving = false; });

// What was typed into a form that is left unsent comes back with its page.
let sent = null;
addEventListener("submit", (event) => { sent = event.target; });
for (const form of all("form[data-keep]")) {
  form.addEventListener("input", () => { form.dataset.keep = "typed"; sent = null; });
  addEventListener("pagehide", () => {
    if (form.dataset.keep && form !== sent) navigator.sendBeacon("/draft", new URLSearchParams(new FormData(form)));
  });
}

function countTicked(form) {
  const ticks = all("#several td.tick input");
  const show = () => {
    const count = ticks.filter((tick) => tick.checked).length;
    form.querySelector(".several").hidden = !count;
    document.getElementById("ticked").textContent = count === 1 ? "1 case" : `${count} cases`;
  };
  document.getElementById("tick-all").onchange = ({ target }) => ticks.forEach((tick) => { tick.checked = target.checked; });
  form.onchange = show;
  show();
}
all("form#several").forEach(countTicked);
addEventListener("load", () => document.querySelector("tr:target a")?.focus());

addEventListener("click", (event) => {
  if (event.target.closest("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  } else if (event.target.matches("td.tick")) {
    event.target.querySelector("input").click();
  } else if (!event.target.closest("a, button, input") && getSelection().isCollapsed) {
    event.target.closest(".queue tbody tr")?.querySelector("a").click();
  }
});

// A choice by mouse filters at once. By keyboard, Enter does, so that arrows can pass options.
for (const select of all(".filters > select")) {
  select.onpointerdown = () => { select.onchange = () => select.form.requestSubmit(); };
}
document.querySelector(".filters")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

async function poll() {
  if (!document.querySelector("[data-poll]")) return;
  await new Promise((done) => setTimeout(done, 700));
  const answer = await fetch(location.href).catch(() => null);
  if (answer?.redirected) return location.replace(answer.url);
  if (answer) {
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const [old, fresh] = [document, page].map((each) => each.querySelector("main"));
    if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  }
  poll();
}
poll();

function startChecking(form) {
  function say(text, refused) {
    Object.assign(document.getElementById("said"), { textContent: text, className: refused ? "incidents" : "notice" });
    form.elements.file.value = "";
  }
  async function send([file, ...others]) {
    const most = Number(form.dataset.most);
    if (!file || others.length) return say("Give one file at a time.", true);
    if (file.size > most * 1e6) return say(`${file.name} is larger than the limit of ${most} MB.`, true);
    say(`Sending ${file.name}…`);
    const query = new URLSearchParams({ name: file.name, kind: form.elements.kind.value, feed: form.elements.feed.value, add: form.elements.add.checked });
    const request = { method: "PUT", body: file, headers: { "X-Token": form.dataset.token } };
    const answer = await fetch(`/check?${query}`, request).then((each) => each.json())
      .catch(() => ({ refusal: "The file did not arrive. Load this page anew, and try again." }));
    if (answer.next) location.assign(answer.next);
    else say(answer.refusal ?? answer.said, "refusal" in answer);
  }
  form.elements.file.onchange = (event) => send(event.target.files);
  ondragover = (event) => { event.preventDefault(); form.classList.add("over"); };
  ondragleave = () => form.classList.remove("over");
  ondrop = (event) => { event.preventDefault(); ondragleave(); send(event.dataTransfer.files); };
}
all("form#check").forEach(startChecking);
