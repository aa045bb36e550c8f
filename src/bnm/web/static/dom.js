// Users' text enters the page only through `make` and `textContent`, so it is never read as markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// Safari ends a composition before it sends the Enter that ended it, and marks that key only by its code.
export const composing = (event) => event.isComposing || event.keyCode === 229;
