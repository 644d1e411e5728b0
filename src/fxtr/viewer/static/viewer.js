// Pages work without this. It adds live updates, forms that apply as you type, and keys.

import { morph } from "./morph.js";

const POLL_MILLISECONDS = 1000;
const PATIENCE = 20; // a page that is slow to make is asked for less often
const TYPING_MILLISECONDS = 250;

let latest = 0;
let shown = null;
let lastCost = 0;
let pollTimer;
let typingTimer;

async function load(url, { isPoll = false } = {}) {
  const ticket = ++latest;
  const started = performance.now();
  clearTimeout(pollTimer);
  document.documentElement.classList.toggle("busy", !isPoll);
  let text = null;
  try {
    const response = await fetch(url);
    if (response.ok || !isPoll) text = await response.text();
  } catch {
    // The viewer has stopped or the network is down, which the page says below.
  }
  if (ticket !== latest) return;
  document.documentElement.classList.remove("busy");
  document.documentElement.classList.toggle("disconnected", text === null);
  if (text !== null && text !== shown && !(isPoll && isSelecting())) show(text);
  // One slow answer means that the server read the job afresh, which it rations by itself.
  const cost = performance.now() - started;
  schedule(Math.min(cost, lastCost), text === null);
  lastCost = cost;
}

function show(text) {
  const fresh = new DOMParser().parseFromString(text, "text/html");
  document.title = fresh.title;
  morph(document.body, fresh.body);
  shown = text;
}

function schedule(cost = 0, hasFailed = false) {
  if (!hasFailed && !("live" in document.body.dataset)) return;
  const poll = () => (document.hidden ? schedule() : load(location.href, { isPoll: true }));
  pollTimer = setTimeout(poll, Math.max(POLL_MILLISECONDS, hasFailed ? 0 : PATIENCE * cost));
}

const isSelecting = () => !getSelection().isCollapsed;

function go(url, { replace = false } = {}) {
  if (url === location.href) return Promise.resolve();
  history[replace ? "replaceState" : "pushState"](null, "", url);
  return load(url);
}

function submit(form, options) {
  clearTimeout(typingTimer);
  const url = new URL(form.getAttribute("action"), location.href);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  go(url.href, options);
}

addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target);
});

addEventListener("input", ({ target }) => {
  if (target.matches("select")) return submit(target.form);
  clearTimeout(typingTimer);
  // One entry in the history covers all the typing in a field.
  const replace = new URL(location.href).searchParams.has(target.name);
  typingTimer = setTimeout(() => submit(target.form, { replace }), TYPING_MILLISECONDS);
});

addEventListener("popstate", () => {
  document.activeElement.blur();
  load(location.href);
});

addEventListener("click", async (event) => {
  if (event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  const link = event.target.closest("a");
  if (!link) {
    if (!isSelecting()) event.target.closest("tbody tr")?.querySelector("a.open")?.click();
    return;
  }
  const isSamePage = link.origin === location.origin && link.pathname === location.pathname;
  if (!isSamePage || link.hash || link.hasAttribute("download")) return;
  event.preventDefault();
  const section = link.closest(".explorer, main");
  await go(link.href);
  if (link.rel && section?.getBoundingClientRect().top < 0) section.scrollIntoView();
});

function moveInRows(step) {
  const rows = [...document.querySelectorAll("a.open")];
  const current = rows.indexOf(document.activeElement.closest("tr")?.querySelector("a.open"));
  rows[current < 0 ? 0 : current + step]?.focus();
}

const KEYS = {
  j: () => moveInRows(1),
  k: () => moveInRows(-1),
  n: () => document.querySelector("a[rel=next]")?.click(),
  p: () => document.querySelector("a[rel=prev]")?.click(),
  u: () => (document.querySelector("a[rel=up]") ?? document.querySelector(".brand")).click(),
  "/": () => document.querySelector("input[type=search]")?.focus(),
};

addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key !== "Escape") return;
    event.preventDefault();
    event.target.blur();
  } else if (event.key in KEYS) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

schedule();
