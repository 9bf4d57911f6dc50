// What the other scripts share. They run as one, after SITE, the site's data.
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const records = new Map(SITE.records.map((record) => [record.id, record]));
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim().replace(/\s+/g, " ");

// Children are nodes or text, never markup.
const make = (tag, attributes = {}, ...children) => {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
};
const button = (label, onclick, attributes) => make("button", { type: "button", class: "btn", onclick, ...attributes }, label);
const linkTo = (record) => make("a", { href: record.url }, record.name);
const note = (text) => make("p", { class: "muted" }, text);

// Draws a box anew, and gives the focus back to the control that stands where the focused one stood.
const redraw = (box, ...children) => {
  const controls = () => all("a, button, input, select", box);
  const place = controls().indexOf(document.activeElement);
  box.replaceChildren(...children.flat().filter(Boolean));
  controls()[place]?.focus({ preventScroll: true });
};

const on = (kind, selector, handle) => document.addEventListener(kind, (event) => {
  const node = event.target.closest?.(selector);
  if (node) handle(node, event);
});

// A first click may put another control under the pointer, or be undone by a second. So a double click counts once,
// except on controls that people press several times in a row.
addEventListener("click", (event) => {
  if (event.detail < 2 || event.target.closest("[data-by], [data-shift]")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// All of the visitor's data is one item in storage, so that one check can tell that nothing else was changed.
// What is not in SITE.account is harmless, and has an item of its own.
const readItem = (key) => JSON.parse(localStorage.getItem(SITE.prefix + key));
const writeItem = (key, value) => localStorage.setItem(SITE.prefix + key, JSON.stringify(value));
if (!readItem("account")) writeItem("account", SITE.account);

// A view draws stored state. Each runs when the page opens and after every change.
const views = [];
const view = (draw) => (views.push(draw), draw());
const drawViews = () => views.forEach((draw) => draw());
const load = (name) => (name in SITE.account ? readItem("account")[name] : readItem(name)) ?? [];
const save = (name, value) => {
  if (name in SITE.account) writeItem("account", { ...readItem("account"), [name]: value });
  else writeItem(name, value);
  drawViews();
};
const include = (name, item, wanted) => {
  const others = load(name).filter((other) => other !== item);
  save(name, wanted ? [...others, item] : others);
};
const toggle = (name, item) => include(name, item, !load(name).includes(item));
addEventListener("pageshow", (event) => event.persisted && drawViews());
addEventListener("storage", drawViews);

// It stays until the next click, so that a slow agent sees it too.
const toast = (text) => {
  const box = one(".w-toast");
  box.textContent = text;
  box.togglePopover(false);  // opened anew, it lies above any dialog
  box.togglePopover(true);
};
addEventListener("mousedown", (event) => event.detail < 2 && one(".w-toast").togglePopover(false));

for (const link of all(".w-nav a")) if (link.getAttribute("href") === location.pathname) link.ariaCurrent = "page";
