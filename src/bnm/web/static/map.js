// The map: a dot for each row of a sample, coloured by class.
import { $ } from "./dom.js";

// In CSS pixels: the margin, and how near the pointer must be to a dot.
const MARGIN = 8, REACH = 8;
// Hues this far apart never repeat, and neighbours in the list differ most.
const GOLDEN_ANGLE = 137.5;
const LEGEND = "Ringed: labelled. Strong: accepted.";

// `open` takes the row that was clicked. Returns the function that draws.
export function map(open) {
  const canvas = $("map"), pen = canvas.getContext("2d");
  let dots = [];

  function nearest({ offsetX, offsetY }) {
    const gap = (dot) => Math.hypot(dot.x - offsetX, dot.y - offsetY);
    return dots.filter((dot) => gap(dot) < REACH).sort((a, b) => gap(a) - gap(b))[0];
  }

  function circle({ x, y }, radius) {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
  }

  canvas.onclick = (event) => nearest(event) && open(nearest(event).row);
  canvas.onmousemove = canvas.onmouseleave = (event) => {
    const dot = nearest(event);
    $("pointed").textContent = dot ? `${dot.status}: ${dot.label ?? "no guess"}` : LEGEND;
  };

  return (points, classes, current) => {
    canvas.hidden = $("pointed").hidden = !points.length;
    $("pointed").textContent ||= LEGEND;
    const width = canvas.clientWidth, height = canvas.clientHeight;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.strokeStyle = getComputedStyle(canvas).color;
    const colours = new Map(classes.map((name, place) => [name, `hsl(${215 + place * GOLDEN_ANGLE} 70% 50%)`]));
    dots = points.map(([row, x, y, label, status]) => (
      { row, label, status, x: MARGIN + x * (width - 2 * MARGIN), y: MARGIN + y * (height - 2 * MARGIN) }));
    for (const dot of dots.sort((a, b) => (a.status === "given") - (b.status === "given"))) {
      const given = dot.status === "given";
      pen.globalAlpha = given || dot.status === "accepted" ? 1 : 0.45;
      pen.fillStyle = (dot.status !== "unreached" && colours.get(dot.label)) || "gray";
      if (given) {
        circle(dot, 3);
        pen.fill();
        pen.stroke();
      } else pen.fillRect(dot.x - 1.25, dot.y - 1.25, 2.5, 2.5);
    }
    const shown = dots.find((dot) => dot.row === current);
    if (!shown) return;
    pen.globalAlpha = 1;
    pen.lineWidth = 2;
    circle(shown, 8);
    pen.stroke();
  };
}
