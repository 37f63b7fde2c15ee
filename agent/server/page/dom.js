// Small helpers for the views. Strings become text nodes, so nothing from outside is ever read as markup.

const SPARE_COLORS = 4;

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Leaves equal text alone: a screen reader would announce it again, and a selection would be lost. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function ms(value) {
  const digits = Math.abs(value) >= 100 || value === 0 ? 0 : 1;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** A mark in a wait's colour. A name that the style sheet lacks gets one of the spares. */
export function swatch(wait, className) {
  const spare = `var(--spare-${[...wait].reduce((sum, letter) => sum + letter.codePointAt(0), 0) % SPARE_COLORS})`;
  const mark = element("i", className);
  mark.style.backgroundColor = `var(--wait-${CSS.escape(wait)}, ${spare})`;
  return mark;
}
