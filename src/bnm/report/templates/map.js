// Draws the map. Users' text reaches the page only as text nodes, or painted on the canvas.
const MARGIN = 20, REACH = 14, ZOOM = 2.5; // pixels round the map; pixels within which a row is pointed at; a step
const NAMES = 26, CELL = 60; // class names drawn at most (zooming in shows others); pixels in a cell's side
const ORDER = ["unreached", "uncertain", "accepted", "given"]; // later ones are drawn on top

const find = (selector) => document.querySelector(selector);
const { classes, rows: table } = JSON.parse(find("#data").textContent);
const rows = table
  .map(([at, id, text, code, status, confidence, x, y, deciders]) => ({ at, id, text, code, status, confidence, x, y, deciders }))
  .sort((a, b) => ORDER.indexOf(a.status) - ORDER.indexOf(b.status));
const byPosition = new Map(rows.map((row) => [row.at, row]));
const canvas = find("canvas"), pen = canvas.getContext("2d"), menu = find("select"), search = find("[type=search]");
const WHOLE = { x: 0.5, y: 0.5, zoom: 1 };
// Few rows get larger marks, and many labels smaller ones, so that they do not hide the rest.
const crowded = rows.filter((row) => row.status === "given").length > 200, size = rows.length < 300 ? 4.5 : 2.6;
let view = WHOLE, shown = [], names = [], chosen = null, held = false, width, height, ink, paper;

const place = (row) => [
  width / 2 + (row.x - view.x) * view.zoom * (width - 2 * MARGIN),
  height / 2 + (row.y - view.y) * view.zoom * (height - 2 * MARGIN),
];

function mark(row, radius) {
  const [x, y] = place(row), tip = radius * 1.9, colour = classes[row.code][1];
  pen.beginPath();
  if (row.status === "given") for (const [dx, dy] of [[tip, 0], [0, tip], [-tip, 0], [0, -tip], [tip, 0]]) pen.lineTo(x + dx, y + dy);
  else if (row.status !== "unreached") pen.arc(x, y, radius, 0, 2 * Math.PI);
  else for (const dy of [radius, -radius]) pen.moveTo(x - radius, y - dy), pen.lineTo(x + radius, y + dy);
  pen.fillStyle = colour;
  pen.strokeStyle = { given: ink, unreached: "#888" }[row.status] ?? colour;
  if (row.status === "given" || row.status === "accepted") pen.fill();
  if (row.status !== "accepted") pen.stroke();
}

// Each class's name goes over a row in the cell where the class has most rows. The fullest cells come first.
function anchors() {
  const counts = new Map(), best = new Map();
  for (const row of shown) {
    const [x, y] = place(row), cell = [row.code, Math.floor(x / CELL), Math.floor(y / CELL)].join();
    if (row.status === "unreached" || x < 0 || x > width || y < 0 || y > height) continue;
    const count = (counts.get(cell) ?? 0) + 1;
    counts.set(cell, count);
    if (count > (best.get(row.code)?.count ?? 0)) best.set(row.code, { row, count });
  }
  return [...best.values()].sort((a, b) => b.count - a.count).map(({ row }) => row);
}

function drawNames() {
  const taken = [];
  Object.assign(pen, { font: "600 13px system-ui", textAlign: "center", lineJoin: "round", lineWidth: 4, strokeStyle: paper, fillStyle: ink });
  for (const row of names) {
    const name = classes[row.code][0], half = pen.measureText(name).width / 2 + 4, [left, top] = place(row);
    const x = Math.min(Math.max(left, half), width - half), y = Math.max(top - 10, 13);
    if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 20)) continue;
    pen.strokeText(name, x, y);
    pen.fillText(name, x, y);
    if (taken.push({ x, y, half }) === NAMES) break;
  }
}

function draw() {
  pen.clearRect(0, 0, width, height);
  pen.lineWidth = 1;
  for (const row of shown) mark(row, row.status === "given" && crowded ? size * 0.7 : size);
  drawNames();
  if (!chosen) return;
  for (const [at, share] of chosen.deciders) {
    Object.assign(pen, { strokeStyle: ink, lineWidth: 0.7 + 2.5 * share });
    pen.beginPath();
    for (const end of [chosen, byPosition.get(at)]) pen.lineTo(...place(end));
    pen.stroke();
    pen.lineWidth = 1.5;
    mark(byPosition.get(at), size + 1.5);
  }
  Object.assign(pen, { strokeStyle: ink, lineWidth: 2 });
  pen.beginPath();
  pen.arc(...place(chosen), size + 6, 0, 2 * Math.PI);
  pen.stroke();
  mark(chosen, size + 1);
}

function refresh() {
  const statuses = [...document.querySelectorAll("#filters input:checked")].map((box) => box.value);
  const wanted = search.value.toLowerCase();
  shown = rows.filter((row) => statuses.includes(row.status) && (!menu.value || row.code === Number(menu.value))
    && `${row.id} ${row.text}`.toLowerCase().includes(wanted));
  [width, height, ink] = [canvas.clientWidth, canvas.clientHeight, getComputedStyle(canvas).color];
  paper = getComputedStyle(find("th")).backgroundColor;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  find("#whole").hidden = view === WHOLE;
  names = anchors();
  draw();
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function choose(row) {
  if (!row || row === chosen) return;
  chosen = row;
  const percent = (share) => `${Math.round(100 * share)}%`, dot = element("i", "dot");
  dot.style.background = classes[row.code][1];
  const standing = row.status === "given" ? "labelled by you" : `${row.status}, confidence ${percent(row.confidence)}`;
  const deciders = row.deciders.map(([at, share]) =>
    element("li", "", element("div", "quiet", `id ${byPosition.get(at).id} · ${percent(share)}`), byPosition.get(at).text));
  find("#row").replaceChildren(
    element("h3", "", dot, classes[row.code][0]),
    element("div", "quiet", `id ${row.id} · ${standing}`),
    element("p", "", row.text),
    ...(deciders.length ? [element("p", "", element("b", "", "Decided most by")), element("ol", "", ...deciders)] : []),
  );
  draw();
}

function under({ offsetX, offsetY }) {
  let best = null, least = REACH;
  for (const row of shown) {
    const [x, y] = place(row), distance = Math.hypot(x - offsetX, y - offsetY);
    if (distance <= least) [best, least] = [row, distance];
  }
  return best;
}

function look(to) {
  view = to;
  refresh();
}

canvas.onpointermove = (event) => { if (!held) choose(under(event)); };
canvas.onclick = (event) => {
  held = Boolean(under(event));
  choose(under(event));
};
canvas.ondblclick = ({ offsetX, offsetY }) => {
  held = false;
  look({
    x: view.x + (offsetX - width / 2) / view.zoom / (width - 2 * MARGIN),
    y: view.y + (offsetY - height / 2) / view.zoom / (height - 2 * MARGIN),
    zoom: view.zoom * ZOOM,
  });
};
canvas.onkeydown = ({ key }) => {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
  if (step) choose(shown.at((shown.indexOf(chosen) + step) % shown.length));
};
find("#whole").onclick = () => look(WHOLE);
find("#filters").oninput = refresh;
for (const button of document.querySelectorAll("[data-row]")) {
  button.onclick = () => {
    held = true;
    look(WHOLE);
    choose(byPosition.get(Number(button.dataset.row)));
    canvas.scrollIntoView();
  };
}
for (const [code, [name]] of Object.entries(classes)) menu.add(new Option(name, code));
matchMedia("(prefers-color-scheme: dark)").onchange = window.onresize = refresh;
refresh();
