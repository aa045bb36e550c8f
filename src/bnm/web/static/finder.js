// The box that finds a class among many, or adds one.
import { $, composing, make } from "./dom.js";

const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s_]+/g, " ").trim();

// `known()` gives the classes, and whether they are all there can be. `choose` takes the class that was picked.
export function finder(known, choose) {
  const box = $("search"), list = $("matches");
  let options = [], at = -1;

  function find() {
    const { classes, fixed } = known(), typed = box.value.trim(), query = plain(typed), words = query.split(" ");
    const rank = (name) => (name === typed ? 0 : plain(name) === query ? 1 : plain(name).startsWith(query) ? 2 : 3);
    const found = classes.filter((name) => words.every((word) => plain(name).includes(word)));
    found.sort((a, b) => rank(a) - rank(b) || a.localeCompare(b, undefined, { numeric: true }));
    options = found.map((name) => ({ name, text: name }));
    if (typed && !fixed && !found.some((name) => rank(name) < 2)) options.push({ name: typed, text: `Add the class “${typed}”` });
    list.replaceChildren(...options.map(({ name, text }, place) =>
      make("li", { id: `match-${place}`, role: "option", onclick: () => pick(name) }, text)));
    open(options.length > 0);
    move(typed ? 0 : -1);
  }

  function open(shown) {
    list.hidden = !shown;
    box.ariaExpanded = shown;
  }

  function move(place) {
    at = Math.min(place, options.length - 1);
    [...list.children].forEach((item, other) => (item.ariaSelected = other === at));
    box.setAttribute("aria-activedescendant", list.children[at]?.id ?? "");
    list.children[at]?.scrollIntoView({ block: "nearest" });
  }

  function pick(name) {
    box.value = "";
    box.blur();
    if (name !== undefined) choose(name);
  }

  box.oninput = box.onfocus = find;
  box.onblur = () => open(false);
  list.onmousedown = (event) => event.preventDefault(); // or the box would lose focus, and the list go, before the click
  box.onkeydown = (event) => {
    const act = {
      ArrowDown: () => move(at + 1),
      ArrowUp: () => move(Math.max(at - 1, 0)),
      Enter: () => options[at] && pick(options[at].name),
      Escape: () => pick(),
    }[event.key];
    if (!act || composing(event)) return;
    event.preventDefault();
    act();
  };
}
