// Shows one row at a time. The next appears only once the server has the answer on disk.
import { $, composing, make } from "./dom.js";
import { finder } from "./finder.js";
import { map } from "./map.js";

// Milliseconds between looks at the progress: while a refit is awaited, and otherwise.
const EAGER = 150, IDLE = 1000;
const GONE = "The server does not answer, so nothing more is saved. Start it again, and open the address that it prints.";

const tab = (sessionStorage.tab ||= crypto.randomUUID());
// This tab's own answers, so that Undo never takes back another tab's.
const undoKey = `undo ${location.pathname}`, undoable = JSON.parse(sessionStorage[undoKey] ?? "[]");
let state = { classes: [], fits: 0 }, card = null, points = [], busy = false, timer, looks = 0;
// After an audit no row is shown until asked for, or a quick hand would void the certificate with its next key.
let paused = false;

const percent = (share) => `${Math.round(100 * share)}%`;
const drawMap = map((row) => open(row));
const redraw = () => drawMap(points, state.classes, card?.row);

async function call(name, values = {}) {
  const reply = await fetch(`call/${name}`, { method: "POST", body: JSON.stringify(values) }).catch(() => null);
  if (reply?.ok) return reply.json();
  if (!reply || reply.status === 403) throw new Error(GONE);
  throw new Error((await reply.json().catch(() => null))?.error ?? "The server failed. Its terminal says why.");
}

function say(text, bad = false) {
  $("message").textContent = text;
  $("message").className = bad ? "bad" : "";
}

// One action at a time: a key pressed before the next row is shown was not meant for that row.
async function act(action) {
  if (busy) return;
  busy = true;
  try {
    await action();
  } catch (error) {
    say(error.message, true);
  }
  busy = false;
  sessionStorage[undoKey] = JSON.stringify(undoable);
  $("undo").disabled = !undoable.length;
  look();
}

const next = () => act(async () => show(await call("next", { tab })));
const open = (row) => act(async () => show(await call("card", { row })));

const answer = (label) => card && act(async () => {
  const saved = await call("answer", { tab, row: card.row, label, audit: card.audit, was: card.label });
  undoable.push(saved.number);
  say(`${saved.label === null ? "Skipped" : `Saved “${saved.label}” for`} ${card.id}. ${saved.note}`);
  if (saved.label !== null && !state.classes.includes(saved.label)) state.classes.push(saved.label);
  show(saved.card);
});

const undo = () => undoable.length && !paused && act(async () => {
  const again = await call("undo", { number: undoable.at(-1) });
  undoable.pop();
  say(again ? "Undone." : "That answer was already undone.");
  if (again) show(again);
});

function panel({ title, fields }, pictures) {
  const cells = fields.filter((field) => field.kind === "cell"), large = fields.filter((field) => field.kind !== "cell");
  const view = ({ name, kind, value }) => kind === "picture"
    ? make("img", { src: `picture/${card.row}/${pictures.count++}`, alt: `The picture in “${name}” cannot be read.` })
    : make("div", {}, fields.length > 1 && make("h3", {}, name), make("p", { className: "text", dir: "auto" }, value || "(empty)"));
  const cell = ({ name, value }) => make("div", {}, make("dt", {}, name), make("dd", { dir: "auto" }, value || "–"));
  return make("article", {}, title && make("h2", {}, title), ...large.map(view), cells.length && make("dl", {}, ...cells.map(cell)));
}

function choice({ label, chance }, place) {
  const className = label === card.label ? "given" : label === card.guess ? "guess" : "";
  const aside = className === "given" ? "now" : chance !== null && percent(chance) + (className && " ↵");
  const button = make("button", { className, onclick: () => answer(label) },
    make("kbd", {}, `${place + 1}`), make("bdi", {}, label), aside && make("small", {}, aside));
  button.style.setProperty("--chance", percent(chance ?? 0));
  return button;
}

function show(shown) {
  paused = Boolean(card?.audit && !shown?.audit);
  card = paused ? null : shown;
  $("ended").hidden = !paused;
  $("panels").hidden = $("answering").hidden = paused;
  const pictures = { count: 0 }, label = card?.label ?? null;
  $("about").className = card?.audit ? "audit" : "";
  $("reason").textContent = [label !== null && `Labelled “${label}”`, card?.reason].filter(Boolean).join(". ");
  $("id").textContent = card ? `id ${card.id}` : "";
  $("panels").replaceChildren(...(card?.panels ?? []).map((one) => panel(one, pictures)));
  $("choices").replaceChildren(...(card?.choices ?? []).map(choice));
  $("skip-name").textContent = card?.audit ? "Cannot tell" : label === null ? "Skip" : "Leave as it is";
  $("skip").disabled = $("search").disabled = !card;
  if (card && !card.choices.length) find();
  setTimeout(redraw);
}

function list(id, entries, describe) {
  $(id).hidden = !entries.length;
  $(id).lastChild.replaceChildren(...entries.map((entry) => make("li", {},
    make("button", { onclick: () => open(entry.row), title: `${entry.excerpt}: ${describe(entry)}` },
      make("span", { dir: "auto" }, entry.excerpt), make("bdi", {}, describe(entry))))));
}

function report(before) {
  const changed = (name) => JSON.stringify(before[name]) !== JSON.stringify(state[name]);
  document.title = `${state.title} · BNM`;
  $("title").textContent = state.title;
  $("labels").textContent = state.labels.toLocaleString("en");
  $("accepted").textContent = state.accepted === null ? "–" : percent(state.accepted);
  $("refitting").hidden = !state.refitting;
  $("failure").hidden = !($("failure").textContent = state.failure);
  $("advice").textContent = state.advice;
  $("advice").className = state.plateau ? "plateau" : "";
  $("search").placeholder = state.classes.length
    ? `Type to find ${state.fixed ? "" : "or add "}a class` : "Type this row’s class, and press Enter";
  $("certify").hidden = !state.auditable;
  $("start").disabled = state.refitting;
  $("learning").hidden = Boolean(state.audit);
  $("auditing").hidden = !state.audit;
  if (state.audit) $("asked").textContent = `${state.audit.asked} of at most ${state.audit.limit}`;
  if (changed("recent")) list("recent", state.recent, ({ label }) => label ?? "(skipped)");
  if (changed("suspects")) list("suspects", state.suspects, ({ label, guess }) => `${label} → ${guess}?`);
  if (changed("certificates")) {
    const warning = state.certificates.length && make("div", { className: "quiet" }, "One more label voids this.");
    $("certificates").replaceChildren(...state.certificates.map((text) => make("p", {}, text)), warning || "");
  }
  const classes = $("target").elements.label;
  if (changed("classes") || classes.length !== state.classes.length + 1) {
    classes.replaceChildren(new Option("All", ""), ...state.classes.map((name) => new Option(name, name)));
  }
  if (!card && !paused) $("reason").textContent = state.refitting ? "Choosing rows…" : "There are no more rows to suggest.";
}

async function look() {
  clearTimeout(timer);
  const turn = ++looks, shown = card;
  try {
    const latest = await call("state", { tab }), before = state;
    const remap = latest.fits !== before.fits || Boolean(latest.audit) !== Boolean(before.audit);
    const fresh = remap ? await call("points") : points;
    if (turn !== looks) return;
    [state, points] = [latest, fresh];
    if ($("message").textContent === GONE) say("");
    report(before);
    if (remap) redraw();
    // The queue may have been refilled, or another tab may have begun or ended an audit.
    if (!busy && card === shown && (card ? card.audit !== Boolean(state.audit) : remap && !paused)) return next();
  } catch (error) {
    say(error.message, true);
  }
  if (turn === looks) timer = setTimeout(look, state.refitting ? EAGER : IDLE);
}

const find = () => $("search").focus();
const skip = () => (card && card.label !== null && !card.audit ? next() : answer(null));

document.onkeydown = (event) => {
  // A held key would label rows unseen.
  if (event.repeat || event.altKey || composing(event) || event.target.matches("input, select")) return;
  const key = event.key.toLowerCase(), digit = /^\d$/.test(key) ? key : event.code.match(/^Digit(\d)$/)?.[1];
  const picked = card?.choices[digit - 1];
  const accept = event.target === document.body && card?.guess != null && (() => answer(card.guess));
  const action = event.ctrlKey || event.metaKey
    ? key === "z" && undo
    : { arrowright: skip, arrowleft: undo, "/": find, enter: accept }[key] ?? (picked && (() => answer(picked.label)));
  if (action) {
    event.preventDefault();
    action();
  } else if (/^\p{L}$/u.test(key) && !event.ctrlKey && !event.metaKey) find(); // and the letter lands in the box
};

// After a click, Enter should accept the guess, and not press the same button again.
document.onclick = (event) => event.detail && event.target.closest("button, summary")?.blur();
window.onresize = redraw;
finder(() => state, answer);
$("skip").onclick = skip;
$("undo").onclick = undo;
$("resume").onclick = next;
$("stop").onclick = () => act(() => call("stop_audit"));

$("export").onclick = () => act(async () => {
  say("Exporting…");
  say(await call("export"));
});

$("target").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  const { error, confidence, budget, label } = Object.fromEntries(new FormData(event.target));
  act(async () => {
    await call("start_audit", { error: error / 100, confidence: confidence / 100, budget: Number(budget), label: label || null });
    show(await call("next", { tab }));
    say(card?.audit ? "" : "This audit has nothing more to ask.");
  });
};

next();
