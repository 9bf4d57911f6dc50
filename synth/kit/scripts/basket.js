// The basket: lines of a record, a quantity and, where the site has one, an option.
const BASKET = SITE.basket;
const MOST_IN_LINE = 99;
const isSameLine = (line, other) => line.id === other.id && line.option === other.option;

const saveLines = (lines) => {
  const merged = [];
  for (const line of lines.filter(({ quantity }) => quantity > 0)) {
    const same = merged.find((other) => isSameLine(line, other));
    if (!same) merged.push(line);
    else if (BASKET.counted) same.quantity += line.quantity;
  }
  save("basket", merged.map((line) => ({ ...line, quantity: Math.min(line.quantity, MOST_IN_LINE) })));
};

const showLine = ({ id, option, quantity }) =>
  `${BASKET.counted ? `${quantity} × ` : ""}${records.get(id).name}${option ? ` (${option})` : ""}`;

const quantityControl = (line, label, edit) => {
  // What is no quantity changes nothing, and the box gets its number back.
  const set = ({ target }) => edit(/^\d+$/.test(target.value) ? { quantity: Number(target.value) } : {});
  const common = { "aria-label": label, "data-quantity": "", onchange: set };
  if (SITE.widgets.cart === "page") return make("input", { ...common, type: "number", min: 1, max: MOST_IN_LINE, value: line.quantity });
  if (SITE.widgets.cart === "quick") {
    const numbers = Array.from({ length: Math.max(9, line.quantity) }, (_, before) => before + 1);
    return make("select", common, numbers.map((number) => make("option", { selected: number === line.quantity }, number)));
  }
  const step = (sign, verb, by) => button(sign, () => edit({ quantity: line.quantity + by }), {
    "aria-label": `${verb} ${label}`, "data-by": by, disabled: line.quantity + by < 1,
  });
  return make("span", { class: "w-stepper" }, step("−", "Decrease", -1), make("output", {}, line.quantity), step("+", "Increase", 1));
};

const basketRow = (line) => {
  const record = records.get(line.id);
  const edit = (changes) => saveLines(load("basket").map((other) => (isSameLine(line, other) ? { ...other, ...changes } : other)));
  const options = BASKET.option && make(
    "select", { "aria-label": `${BASKET.option.label} of ${record.name}`, "data-line-option": "", onchange: ({ target }) => edit({ option: target.value }) },
    BASKET.option.options.map((value) => make("option", { value, selected: value === line.option }, value)),
  );
  const remove = button(SITE.labels.remove, () => edit({ quantity: 0 }), {
    class: "btn btn-quiet", "data-remove": "", "aria-label": `${SITE.labels.remove} ${record.name}`,
  });
  const quantity = BASKET.counted && quantityControl(line, `${SITE.labels.quantity} of ${record.name}`, edit);
  return make("li", { "data-line": line.id }, linkTo(record), options && make("label", {}, `${BASKET.option.label} `, options), quantity, remove);
};

view(() => {
  const lines = load("basket");
  for (const count of all("[data-basket-count]")) count.textContent = lines.reduce((sum, line) => sum + line.quantity, 0);
  const empty = note("There is nothing here yet.");
  for (const box of all(".w-basket[data-page], [open] .w-basket")) {
    // Redrawing under a field that is being left would swallow the click that leaves it.
    const rows = JSON.stringify(lines.map(({ id, option }) => [id, option]));
    if (box.dataset.drawn === rows && SITE.widgets.cart === "page") {
      all("[data-quantity]", box).forEach((input, place) => (input.value = lines[place].quantity));
      continue;
    }
    box.dataset.drawn = rows;
    const onward = SITE.urls.checkout && make("a", { class: "btn btn-primary", href: SITE.urls.checkout }, "Check out");
    redraw(box, lines.length ? [make("ul", { class: "w-rows" }, lines.map(basketRow)), onward] : empty.cloneNode(true));
  }
  one(".w-order")?.replaceChildren(lines.length ? make("ul", {}, lines.map((line) => make("li", {}, showLine(line)))) : empty);
});
on("input", "[data-line] input", (box) => /^[1-9]\d*$/.test(box.value) && box.onchange({ target: box }));

on("submit", ".w-add", (form, event) => {
  event.preventDefault();
  const field = one("[data-field]", form);
  const line = {
    id: form.closest("[data-record]").dataset.record,
    option: field ? valueOf(field) : BASKET.option?.options[0],
    quantity: Number(one("[data-quantity]", form)?.value ?? 1),
  };
  const isThere = !BASKET.counted && load("basket").some((other) => isSameLine(line, other));
  saveLines([...load("basket"), line]);
  if (dialogNamed("basket")) openDialog("basket");
  else toast(`${isThere ? "Already added" : "Added"}: ${showLine(line)}`);
});
