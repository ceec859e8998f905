// Makes elements, and changes no more of the page than it must, since that would take away focus and selected text.

/** @typedef {[text: string, tone?: string]} Phrase */

/** @type {(id: string) => any} */
const $ = (id) => document.getElementById(id);

/**
 * Text from clients only ever becomes text nodes, with its control characters spelt out.
 * @type {(text: string) => string}
 */
const visible = (text) => text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** @type {(tag: string, className: string, ...children: (string | Node)[]) => HTMLElement} */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

/** @type {(phrase: Phrase) => HTMLElement} */
const say = ([text, tone = ""]) => element("span", tone, text);

/**
 * For text that may be cut off.
 * @type {(made: HTMLElement) => HTMLElement}
 */
const titled = (made) => Object.assign(made, { title: made.textContent });

/**
 * Replaces only the children that differ.
 * @type {(parent: HTMLElement, ...children: (string | Node)[]) => void}
 */
function fill(parent, ...children) {
  const wanted = [...element("div", "", ...children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((child, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(child);
    else if (!present.isEqualNode(child)) present.replaceWith(child);
  });
}

/**
 * Gives the parent one child for each key, in order. Those that it has stay where they are.
 * @type {(parent: HTMLElement, keys: string[], make: () => HTMLElement) => HTMLElement[]}
 */
function childrenFor(parent, keys, make) {
  const present = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const wanted = new Set(keys);
  present.forEach((child, key) => wanted.has(key) || child.remove());
  return keys.map((key, index) => {
    const child = present.get(key) ?? make();
    child.dataset.key = key;
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    return child;
  });
}

/** @type {(node: Node) => boolean} */
const holdsSelectedText = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

/**
 * Adds the names that it lacks, in their places. Rebuilding it would close it.
 * @type {(select: HTMLSelectElement, names: Iterable<string>) => void}
 */
function offer(select, names) {
  const offered = new Set([...select.options].map((option) => option.value));
  const order = new Intl.Collator("en", { numeric: true }).compare;
  let index = 1;
  for (const name of [...new Set(names)].filter((name) => !offered.has(name)).sort(order)) {
    while (index < select.length && order(select.options[index].value, name) < 0) index++;
    select.add(new Option(visible(name), name), index);
  }
}
