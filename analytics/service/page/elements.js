// Builds the page's elements. Strings only ever become text nodes, so data cannot become markup.

export function h(tag, attributes = {}, ...children) {
  const element = ["svg", "rect", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Like `fill`, but leaves an unchanged element alone, and keeps the keyboard's place in a changed one. */
export function refill(element, ...children) {
  const fresh = h("div", {}, ...children);
  if (fresh.innerHTML === element.innerHTML) return;
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, [...fresh.childNodes]);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
}

export function table(headings, rows, numeric = []) {
  const cells = (tag, values) => values.map((value, at) => h(tag, { class: numeric[at] && "number" }, value));
  return h("table", {},
    h("thead", {}, h("tr", {}, cells("th", headings))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells("td", row)))));
}

export const badge = (state) => h("span", { class: `state ${state}` }, state);
export const asText = (value) => value == null ? "" : typeof value === "object" ? JSON.stringify(value) : `${value}`;

export function graph(root) {
  const branch = (node) =>
    h("li", {}, h("span", {}, node.label), node.children.length > 0 && h("ul", {}, node.children.map(branch)));
  return h("ul", { class: "graph" }, branch(root));
}

let fields = 0;

/** Returns a labelled control, and a function that reads it. An empty control reads as undefined. */
export function field({ name, label = name, kind = "text", help, required, default: usual, choices = [] }) {
  const id = `field-${++fields}`;
  const hint = Array.isArray(usual) ? usual.join("\n") : asText(usual);
  const shared = { id, name, required, "aria-describedby": `${id}-help` };
  const listed = kind === "boolean" ? [true, false] : choices;
  const control = listed.length
    ? h("select", shared, h("option", { value: "" }, hint && `default: ${hint}`),
      listed.map((choice) => h("option", {}, `${choice}`)))
    : kind === "list" || kind === "json"
      ? h("textarea", { ...shared, rows: 2, placeholder: hint, spellcheck: "false" })
      : h("input", { ...shared, type: kind, step: kind === "number" && "any", placeholder: hint });
  const note = [help, { list: "(one on each line)", json: "(as JSON)" }[kind]].filter(Boolean).join(" ");
  const read = () => {
    if (control.value === "") return undefined;
    if (listed.length) return listed[control.selectedIndex - 1];
    if (kind === "list") return control.value.split("\n").filter((line) => line.trim());
    return kind === "json" ? JSON.parse(control.value) : control.value;
  };
  const element = h("div", { class: "field" },
    h("label", { for: id }, label), control, h("small", { id: `${id}-help` }, note));
  return { name, element, control, read };
}

export const valuesOf = (list) =>
  Object.fromEntries(list.map((one) => [one.name, one.read()]).filter(([, value]) => value !== undefined));
export const elementsOf = (list) => list.map((one) => one.element);
