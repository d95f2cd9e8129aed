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
  if (step && target.type !== "date") document.querySelector("[data-steps] [aria-current]")?.[step]?.click();
  if (target.matches(FIELDS)) {
    const sends = target.matches("select") || (target.matches("textarea") && (event.ctrlKey || event.metaKey));
    if (key === "Escape") target.blur();
    if (key === "Enter" && sends) {
      event.preventDefault();
      target.form.requestSubmit(target.form.querySelector("button"));
    }
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const control = all("[data-key]").find((each) => each.dataset.key === key);
  if (control) {
    event.preventDefault();
    // A key that is held down must not decide on cases that nobody has seen.
    if (control.matches(FIELDS)) control.focus();
    else if (!event.repeat) control.click();
  } else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
});

addEventListener("submit", (event) => {
  if (leaving) event.preventDefault();
  leaving = event.target.method === "post";
});
addEventListener("pageshow", () => { leaving = false; });

addEventListener("click", (event) => {
  if (event.target.closest("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  } else if (!event.target.closest("a, button") && getSelection().isCollapsed) {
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
    Object.assign(document.getElementById("said"), { textContent: text, className: refused ? "incidents" : "note" });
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
    else say(answer.refusal, true);
  }
  form.elements.file.onchange = (event) => send(event.target.files);
  ondragover = (event) => { event.preventDefault(); form.classList.add("over"); };
  ondragleave = () => form.classList.remove("over");
  ondrop = (event) => { event.preventDefault(); ondragleave(); send(event.dataTransfer.files); };
}
all("form#check").forEach(startChecking);
